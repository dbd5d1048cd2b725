"""Jolicoeur-Martineau 2018, "The Relativistic Discriminator" (arXiv 1807.00734)."""

from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants import gan
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs, Tensor


def _compute_relativistic_loss(higher: Tensor, lower: Tensor) -> Tensor:
    return gan.compute_critic_loss(higher - ops.mean(lower), lower - ops.mean(higher))


@register_serializable
class RaGAN(AdversarialModel):
    """D descends E softplus(E f - r) + E softplus(f - E r), and G the same with r and f swapped.

    r and f are D's scores on real and generated examples.
    """

    def train_step(self, batch: Batch) -> Logs:
        return self.play(
            batch,
            critic_loss=_compute_relativistic_loss,
            generator_loss=lambda real, fake: _compute_relativistic_loss(fake, real),
        )
