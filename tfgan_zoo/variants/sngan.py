"""Miyato et al. 2018, "Spectral Normalization for GANs" (arXiv 1802.05957)."""

from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs, Tensor


def compute_hinge_loss(real: Tensor, fake: Tensor) -> Tensor:
    """E relu(1 - r) + E relu(1 + f)."""
    return ops.mean(ops.relu(1 - real)) + ops.mean(ops.relu(1 + fake))


@register_serializable
class SNGAN(AdversarialModel):
    """D, with kernels of spectral norm 1, descends the hinge loss. G descends -E D(G(z))."""

    threshold = 0.0

    def train_step(self, batch: Batch) -> Logs:
        return self.play(
            batch, critic_loss=compute_hinge_loss, generator_loss=lambda real, fake: -ops.mean(fake)
        )
