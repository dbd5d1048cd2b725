"""Binkowski et al. 2018, "Demystifying MMD GANs" (arXiv 1801.01401)."""

import tensorflow as tf
from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs, Score, Tensor

_ALPHAS = (0.1, 1.0, 10.0)


def compute_kernel(a: Tensor, b: Tensor) -> Tensor:
    """sum over alpha of (1 + ||a - b||^2 / 2 alpha)^-alpha, plus <a, b>, for all pairs of count."""
    products = tf.matmul(a, b, transpose_b=True)
    norms = ops.sum(ops.square(a), axis=1, keepdims=True) + ops.sum(ops.square(b), axis=1)
    distances = ops.relu(norms - 2 * products)
    return products + sum(ops.exp(-x * ops.log(1 + distances / (2 * x))) for x in _ALPHAS)


def compute_squared_mmd(real: Tensor, fake: Tensor) -> Tensor:
    """The unbiased estimate, in which no example is paired with itself."""

    def compute_within(features: Tensor) -> Tensor:
        values, count = (
            compute_kernel(features, features),
            ops.cast(ops.shape(features)[0], "float32"),
        )
        return (ops.sum(values) - tf.linalg.trace(values)) / ops.maximum(count * (count - 1), 1)

    return compute_within(real) + compute_within(fake) - 2 * ops.mean(compute_kernel(real, fake))


@register_serializable
class MMDGAN(AdversarialModel):
    """min_G max_D MMD^2 between the critic's m features, with a gradient penalty on the witness."""

    def train_step(self, batch: Batch) -> Logs:
        return self.play(batch, critic_loss=lambda real, fake: -compute_squared_mmd(real, fake))

    def witness(self, real: Tensor, fake: Tensor) -> Score:
        return lambda x: (
            ops.mean(compute_kernel(x, real), axis=1) - ops.mean(compute_kernel(x, fake), axis=1)
        )
