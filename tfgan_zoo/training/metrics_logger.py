"""Writing a run's metrics, TensorBoard events and previews."""

import json
import logging
import re
import time
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from tfgan_zoo import previews
from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.metrics.sliced import compute_diversity
from tfgan_zoo.storage import files
from tfgan_zoo.storage.run_directory import METRICS_LINE, RunDirectory

COLLAPSE_THRESHOLD = 0.25
_DIVERSITY_EXAMPLES = 256
_MIN_COLLAPSE_STEP = 100  # A new generator starts with almost constant outputs.
_log = logging.getLogger(__name__)


class MetricsLogger:
    def __init__(self, run: RunDirectory, dataset: Dataset, indices: np.ndarray) -> None:
        self._run, self._spec, self._has_collapsed = run, dataset.spec, False
        indices = np.random.default_rng(0).permutation(indices)[: self._spec.preview_count]
        self._real = np.asarray(dataset.examples[indices])
        # TensorFlow's writer is asynchronous, so a full disk would go unnoticed or abort.
        self._events_file = run.tensorboard / f"events.out.tfevents.{time.time():.6f}"
        run.tensorboard.mkdir(exist_ok=True)
        self._write_event(file_version="brain.Event:2")
        for directory in (run.root, run.previews):
            files.remove_temporary_files(directory)
        files.write_atomic(
            run.real_preview, previews.encode_png(self._spec.render_preview(self._real))
        )

    def truncate_after_step(self, step: int) -> None:
        """Delete what was logged after `step`, from which training is about to resume."""
        with self._run.metrics_file.open("ab+") as file:
            length = file.seek(0)
            for line in file:
                match = METRICS_LINE.match(line)
                if (match and int(match[1]) > step) or not line.endswith(b"\n"):
                    break
                length += len(line)
            file.truncate(length)
        for path in self._run.previews.glob("step_*.png"):
            if (name_match := re.fullmatch(r"step_(\d{9})", path.stem)) and int(
                name_match[1]
            ) > step:
                path.unlink()
        self._write_event(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def write_metrics(self, step: int, metrics: dict[str, float]) -> None:
        rounded = {name: float(f"{value:.6g}") for name, value in metrics.items()}
        with self._run.metrics_file.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step} | rounded) + "\n")
        values = [Summary.Value(tag=name, simple_value=value) for name, value in metrics.items()]
        self._write_event(step=step, summary=Summary(value=values))

    def write_samples(self, step: int, samples: np.ndarray, render: Any = None) -> dict[str, float]:
        """Save a preview of `samples`, and return their diversity."""
        preview = (render or self._spec.render_preview)(samples, self._real)
        png = previews.encode_png(preview, compress_level=1)
        for path in (self._run.previews / f"step_{step:09d}.png", self._run.latest_preview):
            files.write_atomic(path, png)
        image = Summary.Image(height=preview.height, width=preview.width, encoded_image_string=png)
        self._write_event(
            step=step, summary=Summary(value=[Summary.Value(tag="samples", image=image)])
        )
        if (diversity := compute_diversity(samples, self._real[:_DIVERSITY_EXAMPLES])) is None:
            return {}
        has_collapsed = diversity < COLLAPSE_THRESHOLD and step >= _MIN_COLLAPSE_STEP
        if has_collapsed and not self._has_collapsed:
            _log.warning(
                "At step %d the samples have collapsed to %.0f%% of the data's diversity. "
                "If that persists, restart with a lower --learning_rate or a higher --r1.",
                *(step, 100 * diversity),
            )
        self._has_collapsed = has_collapsed
        return {"diversity": diversity}

    def _write_event(self, **fields: Any) -> None:
        with self._events_file.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
