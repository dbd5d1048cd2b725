"""Zhu et al. 2017, "Unpaired Image-to-Image Translation ..." (arXiv 1703.10593)."""

from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants import lsgan
from tfgan_zoo.variants.base import Batch, Logs, Losses
from tfgan_zoo.variants.translation import TranslationModel, compute_l1_loss


@register_serializable
class CycleGAN(TranslationModel):
    """Two least-squares GANs, G: x -> y and F: y -> x, with the loss |F(G(x)) - x| + |G(F(y)) - y|.

    The identity loss is |G(y) - y| + |F(x) - x|. The change loss, |G(x) - x| + |F(y) - y|, is not
    in the paper: it leaves alone what the critics do not object to, such as backgrounds.
    """

    def train_step(self, batch: Batch) -> Logs:
        def compute_losses(batch: Batch) -> Losses:
            critic_loss = generator_loss = cycle_loss = 0.0
            directions = [(batch["inputs"], batch["real"]), (batch["real"], batch["inputs"])]
            for index, (source, target) in enumerate(directions):
                forward, inverse = self.generators[index], self.generators[1 - index]
                fake = forward(source, training=True)
                outputs, feature_loss = self.compare_images(batch, fake, target, source, index)
                critic_loss += outputs.compute_loss(lsgan.compute_critic_loss)
                adversarial_loss = outputs.compute_loss(lsgan.compute_generator_loss)
                generator_loss += self.step_settings.adversarial_weight * adversarial_loss
                generator_loss += feature_loss + self.change_weight * compute_l1_loss(fake, source)
                cycle_loss += compute_l1_loss(inverse(fake, training=True), source)
                if self.identity_weight:
                    generator_loss += self.identity_weight * compute_l1_loss(
                        forward(target, training=True), target
                    )
            generator_loss += self.cycle_weight * cycle_loss
            return Losses(critic_loss, generator_loss, {"cycle_loss": cycle_loss})

        return self.update_weights(batch, compute_losses)
