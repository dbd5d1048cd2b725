"""Keras callbacks in a run. An epoch is one pass over the training examples."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from tfgan_zoo.config.settings import Settings
from tfgan_zoo.storage.checkpoints import Progress
from tfgan_zoo.variants.base import BaseGAN


class CallbackRunner:
    def __init__(
        self, callbacks: Sequence[Any], model: BaseGAN, settings: Settings, epoch_steps: int
    ) -> None:
        self._model, self._peak_rate, self._epoch_steps = model, settings.learning_rate, epoch_steps
        epochs = -(-settings.steps // epoch_steps) if settings.steps else None
        self._callbacks = keras.callbacks.CallbackList(
            callbacks, model=model, epochs=epochs, steps=epoch_steps, verbose=0
        )
        self._epoch_logs: list[dict[str, float]] = []
        self._logs: dict[str, float] = {}
        model.stop_training = False
        self._callbacks.on_train_begin()

    def begin_step(self, progress: Progress) -> None:
        epoch, index = divmod(progress.step, self._epoch_steps)
        with self._track_learning_rate(progress):
            if not index:  # A resumed epoch has already begun.
                self._callbacks.on_epoch_begin(epoch)
            self._callbacks.on_train_batch_begin(index)

    def end_step(self, progress: Progress, logs: dict[str, float], is_last: bool) -> bool:
        """Return whether a callback has stopped the training."""
        epoch, index = divmod(progress.step - 1, self._epoch_steps)
        self._epoch_logs.append(logs)
        with self._track_learning_rate(progress):
            self._callbacks.on_train_batch_end(index, dict(logs))
            if is_last or index == self._epoch_steps - 1:
                self._logs = {n: float(np.mean([x[n] for x in self._epoch_logs])) for n in logs}
                self._callbacks.on_epoch_end(epoch, self._logs)
                self._epoch_logs.clear()
        if is_last or self._model.stop_training:
            self._callbacks.on_train_end(self._logs)
        return bool(self._model.stop_training)

    @contextlib.contextmanager
    def _track_learning_rate(self, progress: Progress) -> Iterator[None]:
        """Show callbacks the peak rate, and apply their change to both networks' schedules."""
        optimizer, rate = (
            self._model.optimizer,
            np.float32(self._peak_rate * progress.learning_rate_scale),
        )
        optimizer.learning_rate = rate
        yield
        if (new_rate := optimizer.learning_rate.numpy()) != rate:
            progress.learning_rate_scale = float(new_rate) / self._peak_rate
