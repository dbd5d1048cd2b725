"""What the image-to-image variants share."""

from typing import Any

from keras import ops

from tfgan_zoo.variants.base import BaseGAN, Batch, CriticOutputs, Tensor
from tfgan_zoo.variants.feature_matching import compute_range_loss


class TranslationModel(BaseGAN):
    """Generators that map `inputs` to images like `real`. `fit` takes (inputs, real)."""

    batch_keys = ("inputs", "real")

    def compare_images(
        self,
        batch: Batch,
        fake: Tensor,
        real: Tensor,
        reference: Tensor,
        index: int = 0,
        condition: Any = None,
    ) -> tuple[CriticOutputs, Tensor]:
        """Return critic `index`'s outputs, and the generator's losses on frozen features.

        `fake` should have the moments of `real` and the content of `reference`. Without a backbone
        those losses are 0, and the critic reads pixels, beside any `condition`.
        """
        critic, range_loss = self.critics[index], compute_range_loss(fake)
        if not self.feature_matching:
            pair = [
                x if condition is None else ops.concatenate([condition, x], 3) for x in (real, fake)
            ]
            return self.call_critic(critic, *pair), range_loss
        matching, seed = self.feature_matching[index], batch["seed"]
        real_maps = matching.whiten_maps(matching.extract_maps(real, seed, deep_only=True))
        reference_maps = real_maps
        if reference is not real:
            reference_maps = matching.whiten_maps(
                matching.extract_maps(reference, seed, deep_only=True)
            )
        fake_maps, loss = matching.compute_losses(fake, reference_maps, batch, self.step_settings)
        return self.call_critic(
            critic, *map(matching.flatten_maps, (real_maps, fake_maps))
        ), loss + range_loss


def compute_l1_loss(first: Tensor, second: Tensor) -> Tensor:
    return ops.mean(ops.abs(first - second))
