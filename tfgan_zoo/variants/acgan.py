"""Odena, Olah and Shlens 2017, "Auxiliary Classifier GANs" (arXiv 1610.09585)."""

from typing import Any

import keras
from keras import ops

from tfgan_zoo.errors import ZooError
from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.adversarial import AdversarialModel, ForwardOutputs
from tfgan_zoo.variants.base import Batch, Logs, Tensor
from tfgan_zoo.variants.gan import compute_critic_loss, compute_non_saturating_loss


def compute_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    return ops.mean(ops.sparse_categorical_crossentropy(labels, logits, from_logits=True))


@register_serializable
class ACGAN(AdversarialModel):
    """The non-saturating GAN, plus a classifier's cross-entropy with the weight `classifier`.

    The critic takes no labels and gives [logit, class logits]. It learns to classify real
    examples, and G to make examples that it classifies as asked.
    """

    has_auxiliary_head = True
    threshold = 0.0

    def __init__(self, generator: keras.Model, critic: keras.Model, **settings: Any) -> None:
        super().__init__(generator, critic, **settings)
        if self.auxiliary_width != self.classes:
            raise ZooError(
                f"the critic predicts {self.auxiliary_width} classes, not {self.classes}"
            )

    def train_step(self, batch: Batch) -> Logs:
        def compute_classifier_losses(outputs: ForwardOutputs) -> tuple[Tensor, Tensor]:
            return (
                self.classifier * compute_cross_entropy(outputs.real_labels, outputs.real[-1]),
                self.classifier * compute_cross_entropy(outputs.fake_labels, outputs.fake[-1]),
            )

        return self.play(
            batch, compute_critic_loss, compute_non_saturating_loss, compute_classifier_losses
        )
