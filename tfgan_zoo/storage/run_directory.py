"""A run's directory: its layout, its record, its lock, and which checkpoint represents it."""

import contextlib
import dataclasses
import json
import math
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgan_zoo.config.catalog import FORMAT_FILES, INVERSE_DIRECTORY
from tfgan_zoo.config.options import get_short_name, is_custom_code
from tfgan_zoo.config.settings import Settings
from tfgan_zoo.errors import ZooError
from tfgan_zoo.storage import files
from tfgan_zoo.storage.checkpoints import Checkpoint, list_checkpoints, load_latest_checkpoint
from tfgan_zoo.storage.export_directory import get_latest_version, read_export_metadata
from tfgan_zoo.storage.metadata import ModelMetadata, TensorSpec, build_generator_metadata

REGRESSION_RATIO = 2.0
"""The latest checkpoint is rejected if its score is this many times the lowest."""
METRICS_LINE = re.compile(rb'\{"step": (\d+),.*\}\r?\n')


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """The content of settings.json."""

    settings: Settings
    """Fully resolved, so that a later release's defaults do not change the run."""
    overrides: list[str]
    """The names of the settings that the user set."""
    data: dict[str, Any]
    network: dict[str, Any]
    keras_networks: list[Any] | None = None
    """The Keras configs of custom networks."""
    geometry: dict[str, int] = dataclasses.field(default_factory=dict)
    """`ModelMetadata.translation`."""

    def encode(self) -> bytes:
        values = self.settings.to_values().items()
        settings = {name: "inf" if value == math.inf else value for name, value in values}
        return files.encode_record("run", vars(self) | {"settings": settings})

    def build_metadata(self, progress_step: int, seconds: float) -> ModelMetadata:
        training = {
            "variant": get_short_name(self.settings.variant),
            "dataset": Path(self.settings.dataset).name,  # A full path is private.
            "data": self.data,
            "fit": self.settings.fit,
            "held_out": self.settings.held_out,
            "backbone": self.settings.loss_backbone,
            **{n: x for n, x in self.settings.variant_options.items() if n == "direction"},
            "steps": progress_step,
            "seconds": round(seconds, 3),
        }
        network = None if is_custom_code(self.settings.network) else self.network
        if input_channels := self.network.get("input_channels"):
            inputs = (TensorSpec("inputs", (None, None, input_channels)),)
            paired_task = "super_resolution" if self.network["scale"] > 1 else "paired"
            training["task"] = "unpaired" if self.network["has_inverse"] else paired_task
            fields: dict[str, Any] = {"network": network, "training": training}
            return ModelMetadata(
                inputs, tuple(self.network["shape"]), translation=self.geometry, **fields
            )
        signature = self.network["latent_size"], self.network["shape"], self.data["class_names"]
        return build_generator_metadata(*signature, network=network, training=training)


class RunDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.record_file = root / "settings.json"
        self.metrics_file = root / "metrics.jsonl"
        self.real_preview = root / "real.png"
        self.latest_preview = root / "samples.png"
        self.previews = root / "samples"
        self.tensorboard = root / "tensorboard"
        self.checkpoints = root / "checkpoints"
        self.best = root / "best"
        self.report = root / "report.html"
        self.assessment = root / "assessment.json"
        self.export = root / "export"

    def read_record(self) -> RunRecord | None:
        if not self.record_file.is_file():
            return None
        record = files.decode_record("run", self.record_file.read_bytes(), self.record_file)
        try:
            values = {n: math.inf if v == "inf" else v for n, v in record.pop("settings").items()}
            return RunRecord(Settings.from_values(values), **record)
        except (TypeError, KeyError, AttributeError, ZooError) as error:
            raise ZooError(f"{self.record_file} is corrupt: {error}") from error

    def read_metrics(self) -> list[dict[str, float]]:
        content = self.metrics_file.read_bytes() if self.metrics_file.exists() else b""
        return [json.loads(line) for line in content.splitlines(True) if METRICS_LINE.match(line)]

    def read_current_export(self) -> ModelMetadata | None:
        """Return the export's metadata, unless the run has trained further since."""
        metadata = read_export_metadata(self.export)
        latest_step = max(list_checkpoints(self.checkpoints), default=0)
        return metadata if metadata and metadata.training.get("steps", 0) >= latest_step else None

    def select_checkpoint(self, best: bool = False) -> tuple[Checkpoint, ModelMetadata] | None:
        """Return the checkpoint that represents the run, and the metadata to export it with.

        That is the latest one, unless it has regressed or copies training images and there is a
        best one to use instead.
        """
        record = self.read_record()
        latest = load_latest_checkpoint(self.best if best else self.checkpoints)
        if not record or not latest or not latest.progress.step:
            return None
        step, selected = latest.progress.step, latest
        rows = [r for r in self.read_metrics() if r["step"] <= step and "sliced_wasserstein" in r]
        last_row = rows[-1] if rows else {}
        is_copying = (
            bool(last_row.get("reveals_training_data")) and not record.settings.allow_copies
        )
        if candidate := load_latest_checkpoint(self.best, required=False):
            limit = REGRESSION_RATIO * (candidate.progress.best_score or 0)
            if is_copying or last_row.get("sliced_wasserstein", 0) > limit:
                selected = candidate
        metadata = record.build_metadata(step, latest.progress.seconds)
        metadata.training["exported_step"] = selected.progress.step
        if is_copying and selected is latest:
            metadata.training["reveals_training_data"] = True
        return selected, metadata

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the directory, unless one of a run's file names is in use by something else."""
        if self.root.exists() and not self.root.is_dir():
            raise ZooError(f"--workdir={self.root} is a file")
        if not self.read_record():
            for path in vars(self).values():
                if path != self.root and path.exists():
                    raise ZooError(f"{path} is not part of a run; use another --workdir")
        is_new, lock_path = not self.root.exists(), self.root / ".tfgan-lock"
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = files.lock_file(lock_path, blocking=False).acquire()
        except TimeoutError as error:
            raise ZooError(f"another process is training in --workdir={self.root}") from error
        try:
            with lock:
                yield
        finally:
            # Windows cannot delete an open file, so the lock is released first.
            if is_new and set(self.root.iterdir()) <= {lock_path}:
                shutil.rmtree(self.root, ignore_errors=True)


def find_run(path: Path) -> tuple[RunDirectory, bool] | None:
    """Return the run that `path` names, and whether it names the run's best checkpoint."""
    for run, is_best in ((RunDirectory(path), False), (RunDirectory(path.resolve().parent), True)):
        if is_best and path.resolve() != run.best:
            return None
        if run.record_file.is_file() and b'"tfgan_zoo.run"' in run.record_file.read_bytes():
            return run, is_best
    return None


def find_model_file(path: Path, formats: tuple[str, ...]) -> Path | None:
    """Return the SavedModel or .tflite file that `path` names, preferring earlier `formats`.

    A run has none if it has trained further since its export.
    """
    if match := find_run(path):
        if match[1] or not match[0].read_current_export():
            return None
        path = match[0].export
    if path.is_file() or (path / "saved_model.pb").exists():
        return path
    if (path / "index.html").exists() and (path / FORMAT_FILES["tflite"]).exists():
        return path / FORMAT_FILES["tflite"]
    for directory in (path, path / "export"):
        if metadata := read_export_metadata(directory):
            paths = (directory / FORMAT_FILES[name] for name in formats)
            existing = (x for x in paths if x.name in metadata.files and x.exists())
            return next((find_model_file(x, formats) for x in existing), None)
    latest_version = path / str(get_latest_version(path))
    return latest_version if (latest_version / "saved_model.pb").exists() else None


def find_inverse_file(path: Path) -> Path | None:
    """Return the file of the same format in the export of the inverse generator."""
    metadata, inverse = (
        read_export_metadata(path.parent),
        path.parent / INVERSE_DIRECTORY / path.name,
    )
    return (
        inverse
        if metadata and metadata.translation.get("has_inverse") and inverse.exists()
        else None
    )
