"""Mao et al. 2017, "Least Squares Generative Adversarial Networks" (arXiv 1611.04076)."""

from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs, Tensor


def _compute_squared_error(scores: Tensor, target: float) -> Tensor:
    return ops.mean(ops.square(scores - target)) / 2


def compute_critic_loss(real: Tensor, fake: Tensor) -> Tensor:
    return _compute_squared_error(real, 1) + _compute_squared_error(fake, 0)


def compute_generator_loss(real: Tensor, fake: Tensor) -> Tensor:
    return _compute_squared_error(fake, 1)


@register_serializable
class LSGAN(AdversarialModel):
    """D descends (E (D(x) - 1)^2 + E D(G(z))^2) / 2, and G descends E (D(G(z)) - 1)^2 / 2."""

    threshold = 0.5

    def train_step(self, batch: Batch) -> Logs:
        return self.play(batch, compute_critic_loss, compute_generator_loss)
