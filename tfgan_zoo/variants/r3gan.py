"""Huang et al. 2024, "The GAN is dead; long live the GAN!" (arXiv 2501.05441)."""

from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs, Tensor


def _compute_margins(real: Tensor, fake: Tensor) -> Tensor:
    """A generator update may get additional real batches, which are unpaired."""
    return real[: ops.shape(fake)[0]] - fake


@register_serializable
class R3GAN(AdversarialModel):
    """D descends E softplus(f - r) + (r1 R1 + r2 R2) / 2, and G descends E softplus(r - f).

    r and f are D's scores on paired real and generated examples, and R1 and R2 its mean squared
    gradient norms there.
    """

    def train_step(self, batch: Batch) -> Logs:
        return self.play(
            batch,
            critic_loss=lambda real, fake: ops.mean(ops.softplus(-_compute_margins(real, fake))),
            generator_loss=lambda real, fake: ops.mean(ops.softplus(_compute_margins(real, fake))),
        )
