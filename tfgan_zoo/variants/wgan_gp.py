"""Gulrajani et al. 2017, "Improved Training of Wasserstein GANs" (arXiv 1704.00028)."""

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs
from tfgan_zoo.variants.wgan import compute_wasserstein_loss


@register_serializable
class WGANGP(AdversarialModel):
    """min_G max_D E D(x) - E D(G(z)) - gp E (||grad D(u)|| - 1)^2, with u between x and G(z)."""

    def train_step(self, batch: Batch) -> Logs:
        return self.play(batch, critic_loss=compute_wasserstein_loss)
