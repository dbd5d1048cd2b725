"""Ledig et al. 2017, "Photo-Realistic Single Image Super-Resolution Using a GAN" (1609.04802)."""

from keras import ops

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants.base import Batch, Logs, Losses
from tfgan_zoo.variants.gan import compute_critic_loss, compute_non_saturating_loss
from tfgan_zoo.variants.translation import TranslationModel


@register_serializable
class SRGAN(TranslationModel):
    """The non-saturating GAN on upscaled images, with a content loss in pixels and in features."""

    def train_step(self, batch: Batch) -> Logs:
        def compute_losses(batch: Batch) -> Losses:
            fake, real = self.generator(batch["inputs"], training=True), batch["real"]
            outputs, feature_loss = self.compare_images(batch, fake, real, real)
            adversarial_loss, mse_loss = (
                outputs.compute_loss(compute_non_saturating_loss),
                ops.mean(ops.square(fake - real)),
            )
            loss = (
                self.step_settings.adversarial_weight * adversarial_loss
                + self.mse_weight * mse_loss
            )
            return Losses(
                outputs.compute_loss(compute_critic_loss),
                loss + feature_loss,
                {"mse_loss": mse_loss},
            )

        return self.update_weights(batch, compute_losses)
