"""Takida et al. 2024, "SAN: Inducing Metrizability of GAN" (arXiv 2301.12811)."""

from typing import Any

import keras
from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs, Score, Tensor
from tfgan_zoo.variants.sngan import compute_hinge_loss
from tfgan_zoo.variants.wgan import compute_wasserstein_loss


@register_serializable
class SAN(AdversarialModel):
    """D = <h, w>, for the critic's m features h and a unit vector w. G descends -E D(G(z)).

    h descends the hinge loss with w held constant, and w the Wasserstein loss with h held constant.
    """

    threshold = 0.0

    def __init__(self, generator: keras.Model, critic: keras.Model, **settings: Any) -> None:
        super().__init__(generator, critic, **settings)
        width = self.critic_width
        self.direction = self.own_weight("direction", (width,), width**-0.5)

    def train_step(self, batch: Batch) -> Logs:
        def compute_critic_loss(*features: Tensor) -> Tensor:
            unit = ops.normalize(self.direction)
            by_features = (ops.sum(h * ops.stop_gradient(unit), axis=1) for h in features)
            by_direction = (ops.sum(ops.stop_gradient(h) * unit, axis=1) for h in features)
            return compute_hinge_loss(*by_features) + compute_wasserstein_loss(*by_direction)

        return self.play(
            batch,
            critic_loss=compute_critic_loss,
            generator_loss=lambda real, fake: -ops.mean(self.witness(real, fake)(fake)),
        )

    def witness(self, real: Tensor, fake: Tensor) -> Score:
        return lambda features: ops.sum(features * ops.normalize(self.direction), axis=1)
