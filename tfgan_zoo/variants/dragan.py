"""Kodali et al. 2017, "On Convergence and Stability of GANs" (arXiv 1705.07215)."""

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs
from tfgan_zoo.variants.gan import compute_critic_loss, compute_non_saturating_loss


@register_serializable
class DRAGAN(AdversarialModel):
    """The non-saturating GAN, plus dragan E (||grad D(x + noise)|| - 1)^2 for the critic."""

    threshold = 0.0

    def train_step(self, batch: Batch) -> Logs:
        return self.play(
            batch, critic_loss=compute_critic_loss, generator_loss=compute_non_saturating_loss
        )
