"""Mroueh and Sercu 2017, "Fisher GAN" (arXiv 1705.09675)."""

from typing import Any

import keras
from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs, Tensor
from tfgan_zoo.variants.wgan import compute_wasserstein_loss


@register_serializable
class FisherGAN(AdversarialModel):
    """D ascends E r - E f + lambda C - rho C^2 / 2, where C = 1 - (E r^2 + E f^2) / 2.

    Then lambda falls by rho C. G descends -E f. r and f are D's scores on real and generated
    examples.
    """

    def __init__(self, generator: keras.Model, critic: keras.Model, **settings: Any) -> None:
        super().__init__(generator, critic, **settings)
        self.multiplier = self.own_weight("multiplier", (), 0, trainable=False)

    def train_step(self, batch: Batch) -> Logs:
        def compute_critic_loss(real: Tensor, fake: Tensor) -> Tensor:
            c = self.measure(real, fake)["constraint"]
            return compute_wasserstein_loss(real, fake) - self.multiplier * c + self.rho * c * c / 2

        def update_multiplier(logs: Logs) -> None:
            self.multiplier.assign_sub(self.rho * logs["constraint"])

        return self.play(
            batch,
            critic_loss=compute_critic_loss,
            generator_loss=lambda real, fake: -ops.mean(fake),
            after_critic_update=update_multiplier,
        )

    def measure(self, real: Tensor, fake: Tensor) -> Logs:
        return {"constraint": 1 - (ops.mean(ops.square(real)) + ops.mean(ops.square(fake))) / 2}
