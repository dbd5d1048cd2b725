"""Arjovsky, Chintala and Bottou 2017, "Wasserstein GAN" (arXiv 1701.07875)."""

from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs, Tensor
from tfgan_zoo.variants.regularizers import clip_weights


def compute_wasserstein_loss(real: Tensor, fake: Tensor) -> Tensor:
    """E f - E r."""
    return ops.mean(fake) - ops.mean(real)


@register_serializable
class WGAN(AdversarialModel):
    """min_G max_D E D(x) - E D(G(z)), with D's weights kept in [-clip, clip]."""

    def train_step(self, batch: Batch) -> Logs:
        return self.play(
            batch,
            critic_loss=compute_wasserstein_loss,
            after_critic_update=lambda _: clip_weights(self.critic.trainable_weights, self.clip),
        )
