"""Goodfellow et al. 2014, "Generative Adversarial Nets" (arXiv 1406.2661)."""

import math

from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel
from tfgan_zoo.variants.base import Batch, Logs, Tensor


def compute_value(real: Tensor, fake: Tensor) -> Tensor:
    """V = E log D(x) + E log(1 - D(G(z))), from the critic's logits."""
    return -ops.mean(ops.softplus(-real)) - ops.mean(ops.softplus(fake))


def compute_critic_loss(real: Tensor, fake: Tensor) -> Tensor:
    return -compute_value(real, fake)


def compute_non_saturating_loss(real: Tensor, fake: Tensor) -> Tensor:
    """-E log D(G(z)), whose gradient stays strong while D rejects every sample."""
    return ops.mean(ops.softplus(-fake))


@register_serializable
class GAN(AdversarialModel):
    """min_G max_D V(D, G), or G descends -E log D(G(z)) instead. The critic gives a logit."""

    threshold = 0.0

    def train_step(self, batch: Batch) -> Logs:
        is_minimax = self.generator_loss == "minimax"
        return self.play(
            batch,
            critic_loss=compute_critic_loss,
            generator_loss=None if is_minimax else compute_non_saturating_loss,
        )

    def measure(self, real: Tensor, fake: Tensor) -> Logs:
        """On validation data, any critic's (V + log 4) / 2 estimates a lower bound on the JSD."""
        value = compute_value(real, fake)
        return {"value": value, "jsd_bound": (value + math.log(4)) / 2}
