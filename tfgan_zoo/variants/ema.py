"""The exponential moving average (EMA) of the generators' weights."""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf
from keras import ops

_UPDATE_INTERVAL = 4  # Consecutive steps are similar, and each update reads every weight.


class WeightAverage(keras.layers.Layer):
    """A moving average whose window is a fixed fraction of the steps so far.

    It does not depend on the budget, so it suits short, long and extended runs.
    """

    def __init__(self, weights: list[keras.Variable], window_fraction: float) -> None:
        super().__init__(name="average", dtype="float32")
        self.window_fraction = window_fraction
        self.means = [
            self.add_weight(shape=weight.shape, initializer="zeros", trainable=False)
            for weight in weights
        ]
        self.built = True

    def update_means(self, weights: list[keras.Variable], step: Any) -> None:
        def assign_means() -> None:
            window = self.window_fraction * ops.cast(step, "float32")
            rate = _UPDATE_INTERVAL / ops.maximum(window, _UPDATE_INTERVAL)
            for mean, weight in zip(self.means, weights, strict=True):
                mean.assign(mean + rate * (weight - mean))

        if self.window_fraction:
            tf.cond(ops.equal(step % _UPDATE_INTERVAL, 0), assign_means, lambda: None)

    def has_several_updates(self, step: int) -> bool:
        return self.window_fraction * (step - step % _UPDATE_INTERVAL) > _UPDATE_INTERVAL


def refit_batch_statistics(generator: keras.Model, batches: Iterable[Any]) -> None:
    """Recompute the batch-norm statistics for the averaged weights."""
    norms = [
        layer
        for layer in generator._flatten_layers()
        if isinstance(layer, keras.layers.BatchNormalization)
    ]
    if not norms:
        return
    momenta = [layer.momentum for layer in norms]
    for batch_index, inputs in enumerate(batches):
        for layer in norms:
            layer.momentum = batch_index / (batch_index + 1)
        generator(inputs, training=True)
    for layer, momentum in zip(norms, momenta, strict=True):
        layer.momentum = momentum
