"""The training loop: scheduling, logging, checkpointing and recovery from divergence."""

import contextlib
import dataclasses
import logging
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfgan_zoo.config.settings import Settings
from tfgan_zoo.errors import Interrupted, ZooError
from tfgan_zoo.progress import create_progress_bar
from tfgan_zoo.storage.checkpoints import (
    Checkpoint,
    Progress,
    load_latest_checkpoint,
    save_checkpoint,
)
from tfgan_zoo.storage.run_directory import RunDirectory
from tfgan_zoo.training import schedule
from tfgan_zoo.training.callbacks import CallbackRunner
from tfgan_zoo.training.distribution import Hardware
from tfgan_zoo.training.metrics_logger import MetricsLogger
from tfgan_zoo.training.monitor import Monitor
from tfgan_zoo.training.step_runner import StepRunner
from tfgan_zoo.variants import state

MAX_RECOVERIES = 3
SCORE_TOLERANCE_RATIO = 1.3
"""The score reaches a plateau early and then varies this much, while samples keep improving."""
_CALL_SECONDS, _LOG_SECONDS = 0.4, 1.0
_log = logging.getLogger(__name__)


class _DivergenceError(Exception):
    pass


def get_evaluation_interval(seconds: float, evaluation_seconds: float) -> float:
    """Return 4 s for the first preview. Later ones take at most 2.5% of the time."""
    return max(15.0 if evaluation_seconds else 4.0, 0.1 * seconds, evaluation_seconds / 0.025)


@dataclasses.dataclass
class Trainer:
    settings: Settings
    runner: StepRunner
    monitor: Monitor
    hardware: Hardware
    run: RunDirectory
    logger: MetricsLogger | None
    """None on workers other than the chief."""
    checkpoint: Checkpoint
    """The initial state, and then the latest finite one."""
    callbacks: Sequence[Any] = ()

    def train(self) -> None:
        """Train until the budget is complete. After any exit, the last finite state is on disk."""
        self.model, self.progress = self.runner.model, dataclasses.replace(self.checkpoint.progress)
        best = load_latest_checkpoint(self.run.best, required=False) if self.logger else None
        self.best_score = math.inf if best is None else best.progress.best_score or 0.0
        # The first calls trace and compile, which the budget excludes. Their step is then undone.
        self.runner.run_steps(self.progress.step, np.zeros((1, 2)))
        self.monitor.compute_critic_metrics()
        with _defer_signals() as signals:
            while True:
                state.restore_state(self.model, self.checkpoint)
                if self.logger:
                    self.logger.truncate_after_step(self.progress.step)
                try:
                    return self._run_loop(signals)
                except _DivergenceError:
                    self._restore_after_divergence()

    def _run_loop(self, signals: list[int]) -> None:
        settings, progress, runner = self.settings, self.progress, self.runner
        callbacks = None
        if self.callbacks:
            callbacks = CallbackRunner(self.callbacks, self.model, settings, runner.steps_per_epoch)
        interval = self.monitor.get_augmentation_interval(runner.steps_per_epoch)
        start_time, seconds_per_step = time.perf_counter() - progress.seconds, _CALL_SECONDS
        log_time = evaluation_time = progress.seconds
        evaluation_seconds, is_last = 0.0, False
        history: list[tuple[int, dict[str, float]]] = []
        bar_options = {
            "bar_format": "{percentage:3.0f}%|{bar:12}| {desc}",
            "disable": not self.logger,
        }
        with create_progress_bar(total=1, miniters=0, **bar_options) as bar:
            while not is_last:
                count = min(
                    1 if callbacks else max(1, int(_CALL_SECONDS / seconds_per_step)),
                    runner.max_step_count,
                    schedule.count_remaining_steps(settings, progress, seconds_per_step),
                    interval - progress.step % interval if interval else runner.max_step_count,
                )
                if callbacks:
                    callbacks.begin_step(progress)
                rates = schedule.compute_learning_rates(settings, progress, count, seconds_per_step)
                call_time = time.perf_counter()
                logs = runner.run_steps(progress.step, rates)
                now, progress.step = time.perf_counter(), progress.step + count
                # Workers must make the same decisions, so they share one clock and one signal.
                progress.seconds, seconds_per_step, signal_number = self.hardware.all_reduce_max(
                    now - start_time, (now - call_time) / count, max(signals, default=0)
                )
                if not all(map(math.isfinite, logs.values())):
                    raise _DivergenceError
                if interval and not progress.step % interval:
                    overfit = self.monitor.compute_critic_metrics()["held_out_overfit"]
                    (overfit,) = self.hardware.all_reduce_max(overfit)
                    self.model.augmentation.update_probability(
                        overfit, interval * runner.examples_per_step
                    )
                history.append((count, logs))
                is_final = schedule.is_complete(settings, progress)
                if callbacks:
                    is_final |= any(
                        self.hardware.all_reduce_max(callbacks.end_step(progress, logs, is_final))
                    )
                is_last = is_final or bool(signal_number)
                if (
                    is_last
                    or progress.seconds - self.checkpoint.progress.seconds
                    >= settings.checkpoint_seconds
                ):
                    self._save_checkpoint()
                gap = get_evaluation_interval(progress.seconds, evaluation_seconds)
                evaluates = is_last or progress.seconds - evaluation_time >= gap
                if self.logger and (evaluates or progress.seconds - log_time >= _LOG_SECONDS):
                    metrics = self._evaluate(self.logger, is_final) if evaluates else {}
                    self._log_metrics(
                        self.logger, history, progress.seconds - log_time, metrics, bar
                    )
                    log_time, history = progress.seconds, []
                if evaluates:
                    evaluation_time, evaluation_seconds = (
                        progress.seconds,
                        time.perf_counter() - now,
                    )
        if signal_number:
            message = f"Stopped and saved at step {progress.step:,}; run again to resume."
            raise Interrupted(int(signal_number), message)

    def _log_metrics(
        self,
        logger: MetricsLogger,
        history: list[Any],
        seconds: float,
        metrics: dict[str, float],
        bar: Any,
    ) -> None:
        progress, (counts, logs) = self.progress, zip(*history, strict=True)
        means = {n: float(np.average([log[n] for log in logs], weights=counts)) for n in logs[0]}
        speed = sum(counts) * self.runner.examples_per_step / seconds
        timing = {"seconds": progress.seconds, "examples_per_second": speed}
        logger.write_metrics(progress.step, timing | means | metrics)
        fraction = min(
            1, schedule.get_progress_fraction(self.settings, progress.step, progress.seconds)
        )
        bar.set_description_str(
            f"{bar.format_interval(progress.seconds * (1 - fraction) / fraction)} left, "
            f"step {progress.step}, {speed:,.0f} {self.monitor.dataset.spec.name}/s, "
            f"critic {means['critic_loss']:.3g}, generator {means['generator_loss']:.3g}",
            refresh=False,
        )
        bar.update(fraction - bar.n)

    def _evaluate(self, logger: MetricsLogger, is_final: bool) -> dict[str, float]:
        """Log the EMA generator's samples and metrics. Save the best checkpoint if its score is
        within `SCORE_TOLERANCE_RATIO` of the minimum, and it does not copy training images."""
        samples, metrics = self.monitor.evaluate(is_final)
        score = metrics.get("sliced_wasserstein", math.nan)
        is_copying = metrics.get("reveals_training_data") and not self.settings.allow_copies
        if not is_copying and score <= SCORE_TOLERANCE_RATIO * self.best_score:
            progress = dataclasses.replace(self.progress, best_score=min(score, self.best_score))
            if (best := Checkpoint(progress, state.get_state(self.model))).is_finite():
                save_checkpoint(self.run.best, best, keep_count=1)
                self.best_score = min(score, self.best_score)
        return (
            logger.write_samples(self.progress.step, samples, self.monitor.render_preview) | metrics
        )

    def _save_checkpoint(self) -> None:
        checkpoint = Checkpoint(dataclasses.replace(self.progress), state.get_state(self.model))
        if not checkpoint.is_finite():
            raise _DivergenceError
        if self.hardware.is_chief:
            save_checkpoint(self.run.checkpoints, checkpoint)
        self.checkpoint = checkpoint

    def _restore_after_divergence(self) -> None:
        failed: Progress = self.progress
        saved = self.checkpoint.progress
        if failed.recoveries >= MAX_RECOVERIES:
            raise ZooError(
                f"training diverged to non-finite values by step {failed.step:,}, also after "
                f"halving the learning rates {MAX_RECOVERIES} times. The checkpoint of step "
                f"{saved.step:,} is intact. Restart in another --workdir with a lower "
                "--learning_rate, a higher --r1, or --precision=float32"
            )
        message = "Non-finite values by step %d; restoring step %d with half the learning rates."
        _log.warning(message, failed.step, saved.step)
        self.progress = dataclasses.replace(saved, recoveries=failed.recoveries + 1)


@contextlib.contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Yield a list that collects SIGINT and SIGTERM, so that the run can save before it exits."""
    received: list[int] = []
    previous_handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
    }
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
