"""Chen et al. 2016, "InfoGAN" (arXiv 1606.03657)."""

from typing import Any

import keras
from keras import ops

from tfgan_zoo.errors import ZooError
from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.acgan import compute_cross_entropy
from tfgan_zoo.variants.adversarial import AdversarialModel, ForwardOutputs
from tfgan_zoo.variants.base import Batch, Logs, Tensor
from tfgan_zoo.variants.gan import compute_critic_loss, compute_non_saturating_loss


@register_serializable
class InfoGAN(AdversarialModel):
    """The non-saturating GAN, while both networks descend -information E log Q(c | G(z)).

    The code c is part of the standard-normal latent, so an export needs no other input. Its first
    `codes` entries are continuous, with Q a unit Gaussian. Which of the next `categories` is
    largest is a categorical code. The critic gives [logit, Q's means and then its logits].
    """

    has_auxiliary_head = True
    threshold = 0.0

    def __init__(self, generator: keras.Model, critic: keras.Model, **settings: Any) -> None:
        super().__init__(generator, critic, **settings)
        if (size := self.codes + self.categories) != self.auxiliary_width:
            raise ZooError(f"the critic must predict {size} values, not {self.auxiliary_width}")

    def train_step(self, batch: Batch) -> Logs:
        def compute_code_losses(outputs: ForwardOutputs) -> tuple[Tensor, Tensor]:
            prediction, code = outputs.fake[-1], outputs.latents[:, : self.auxiliary_width]
            loss = ops.mean(ops.sum(ops.square(prediction - code)[:, : self.codes], axis=1)) / 2
            if self.categories:
                category = ops.argmax(code[:, self.codes :], axis=1)
                loss += compute_cross_entropy(category, prediction[:, self.codes :])
            return self.information * loss, self.information * loss

        return self.play(
            batch, compute_critic_loss, compute_non_saturating_loss, compute_code_losses
        )
