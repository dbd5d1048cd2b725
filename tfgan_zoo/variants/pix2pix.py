"""Isola et al. 2017, "Image-to-Image Translation with Conditional Adversarial Networks"."""

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.base import Batch, Logs, Losses
from tfgan_zoo.variants.gan import compute_critic_loss, compute_non_saturating_loss
from tfgan_zoo.variants.translation import TranslationModel, compute_l1_loss


@register_serializable
class Pix2Pix(TranslationModel):
    """The non-saturating GAN on pairs (x, y), while G also descends l1_weight E |G(x) - y|."""

    def train_step(self, batch: Batch) -> Logs:
        def compute_losses(batch: Batch) -> Losses:
            x, y = batch["inputs"], batch["real"]
            fake = self.generator(x, training=True)
            outputs, feature_loss = self.compare_images(batch, fake, y, y, condition=x)
            adversarial_loss, l1_loss = (
                outputs.compute_loss(compute_non_saturating_loss),
                compute_l1_loss(fake, y),
            )
            loss = (
                self.step_settings.adversarial_weight * adversarial_loss + self.l1_weight * l1_loss
            )
            return Losses(
                outputs.compute_loss(compute_critic_loss), loss + feature_loss, {"l1_loss": l1_loss}
            )

        return self.update_weights(batch, compute_losses)
