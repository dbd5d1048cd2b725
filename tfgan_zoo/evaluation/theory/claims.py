"""The claims that an experiment returns, and the small models that experiments train."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgan_zoo.variants import AdversarialModel
from tfgan_zoo.variants.optimizers import build_optimizer


@dataclasses.dataclass(frozen=True)
class Claim:
    statement: str
    measured: float
    predicted: float
    tolerance: float = 0.0
    relation: str = "="
    """The relation of `measured` to `predicted`: "=", "<" or ">", within `tolerance`."""

    @property
    def holds(self) -> bool:
        excess = 0 if self.measured == self.predicted else self.measured - self.predicted
        return bool({"=": abs(excess), "<": excess, ">": -excess}[self.relation] <= self.tolerance)

    def format_line(self) -> str:
        tolerance = f" ± {self.tolerance:.2g}" if self.tolerance else ""
        sign = {"=": "", "<": "at most ", ">": "at least "}[self.relation]
        return (
            f"  {'holds' if self.holds else 'FAILS'}  {self.statement}: measured "
            f"{self.measured:.4g}, predicted {sign}{self.predicted:.4g}{tolerance}"
        )


Experiment = Callable[[Any], list[Claim]]
"""Draws on a Matplotlib figure."""


def build_mlp(inputs: int, outputs: int, depth: int = 2) -> keras.Model:
    hidden = [keras.layers.Dense(32, "silu") for _ in range(depth)]
    return keras.Sequential([keras.Input((inputs,)), *hidden, keras.layers.Dense(outputs)])


def build_identity(size: int) -> keras.Model:
    """The feature map Phi(x) = x."""
    return keras.Sequential([keras.Input((size,)), keras.layers.Identity()])


def build_bijector_generator(bijector: Any, size: int = 1) -> keras.Model:
    """A generator that is a bijector, so that its density is known. A scale of 1 comes first."""
    scale = keras.layers.Dense(size, use_bias=False, kernel_initializer="identity")
    transform = keras.layers.Lambda(bijector.forward, (size,))
    return keras.Sequential([keras.Input((size,)), scale, transform])


def make_train_function(
    model: AdversarialModel, density: Any, batch_size: int, optimizer: str = "adam"
) -> Callable[[int, float, float], None]:
    """Return a function that trains on new batches, with rates that decay to 0."""
    model.compile(*(build_optimizer(optimizer, 1.0, 0.5, 0) for _ in range(2)))
    size = model.generator.output_shape[-1]

    @tf.function(
        input_signature=[tf.TensorSpec((None, batch_size, size)), tf.TensorSpec((None, 2))]
    )
    def run_steps(batches: tf.Tensor, rates: tf.Tensor) -> None:
        for index in tf.range(tf.shape(rates)[0]):
            model.optimizer.learning_rate.assign(rates[index, 0])
            model.critic_optimizer.learning_rate.assign(rates[index, 1])
            model.train_step(batches[index])

    def train_steps(count: int, generator_rate: float, critic_rate: float) -> None:
        batches = density.sample((count, batch_size), seed=(model.seed, int(model.step.numpy())))
        rates = np.outer(np.linspace(2, 0, count).clip(0, 1), (generator_rate, critic_rate))
        run_steps(tf.reshape(batches, (count, batch_size, size)), rates.astype(np.float32))

    return train_steps
