"""The short form of `BaseGAN` for one generator of latents and one critic."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import keras
import tensorflow as tf
from keras import ops

from tfgan_zoo import replicas
from tfgan_zoo.errors import ZooError
from tfgan_zoo.variants import batches
from tfgan_zoo.variants.base import BaseGAN, Batch, Logs, Loss, Losses, Tensor
from tfgan_zoo.variants.feature_matching import ImageEncoder, compute_range_loss
from tfgan_zoo.variants.frechet import FrechetLoss

_THUMBNAIL_WEIGHT = 1.25


@dataclasses.dataclass(frozen=True)
class ForwardOutputs:
    """One forward pass over the global batch, as an auxiliary loss reads it."""

    real: list[Tensor]
    """The critic's heads on real examples."""
    fake: list[Tensor]
    real_labels: Tensor
    fake_labels: Tensor
    latents: Tensor


class AdversarialModel(BaseGAN):
    """A generator and a critic. A subclass passes its losses to `play` in `train_step`.

    The generator maps latents (N, d), or [latents, labels], to examples. The critic maps examples,
    or [examples, labels], to outputs (N, m) or to a list of heads.
    """

    threshold: ClassVar[float | None] = None
    """The score above which the critic predicts "real", if it is calibrated."""

    def __init__(
        self,
        generator: keras.Model,
        critic: keras.Model,
        *,
        frechet_loss: FrechetLoss | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(generator, critic, **settings)
        self.frechet_loss = frechet_loss

    @property
    def critic_takes_labels(self) -> bool:
        values = {name: getattr(self, name) for name in self.settings}
        configuration = self.spec.configure_critic(values, self.classes)
        return bool(self.classes and configuration.get("critic_takes_labels", True))

    @property
    def reads_features(self) -> bool:
        """Whether the critic takes frozen features in place of images."""
        return self.critic.name == "feature_critic"

    def _build_networks(self) -> None:
        """A symbolic call builds the networks, and gives the widths of the critic's heads."""
        if not self.latent_size:
            raise ZooError(
                "the generator has no input shape; give it a keras.Input, or latent_size"
            )
        latents, labels = (
            keras.KerasTensor((None, self.latent_size)),
            keras.KerasTensor((None,), "int32"),
        )
        shape = self.generator(self.make_generator_inputs(latents, labels)).shape
        packed = keras.KerasTensor((*shape[:-1], shape[-1] * self.step_settings.packing))
        if self.reads_features:
            packed = keras.KerasTensor(self.critic.inputs[0].shape)
        heads = self.critic([packed, labels] if self.critic_takes_labels else packed)
        heads = keras.tree.flatten(heads)
        self.critic_width, self.auxiliary_width = heads[0].shape[-1], heads[-1].shape[-1]
        self.encoder: Any = None
        for matching in self.feature_matching:
            self.encoder = ImageEncoder(matching, self.latent_size, self.classes)
        self.step_settings.validate_networks(shape[1:], self.critic)
        if self.has_auxiliary_head and len(heads) < 2:
            raise ZooError(f"{type(self).__name__}'s critic must return [scores, predictions]")
        if self.threshold is not None and has_sigmoid_output(self.critic):
            raise ZooError("the critic must return a logit; remove its last sigmoid")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"latent_size": self.latent_size}

    def measure(self, real: Tensor, fake: Tensor) -> Logs:
        """Return additional logs from the outputs of the critic's first head."""
        return {}

    def play(
        self,
        batch: Batch,
        critic_loss: Loss,
        generator_loss: Loss | None = None,
        auxiliary_losses: Callable[[ForwardOutputs], tuple[Tensor, Tensor]] | None = None,
        after_critic_update: Callable[[Logs], None] | None = None,
    ) -> Logs:
        """Run one step. Each loss is averaged over the critic's heads.

        Without `generator_loss` the objective is zero-sum, and takes one backward pass.
        `auxiliary_losses` returns an additional term for the critic and one for the generator.
        """

        def compute_losses(batch: Batch) -> Losses:
            labels, weight = batch.get("labels"), self.step_settings.adversarial_weight
            fake_labels = None if labels is None else labels[: ops.shape(batch["latents"])[0]]
            real, fake, latents, feature_loss = self._generate_critic_inputs(batch, fake_labels)
            outputs = self.call_critic(
                self.critic, real, fake, labels if self.critic_takes_labels else None
            )
            critic, logs = outputs.compute_loss(critic_loss), self.measure(*outputs.pairs[0])
            has_feature_loss = self.encoder or self.frechet_loss
            if not (generator_loss or auxiliary_losses or has_feature_loss or weight != 1):
                return Losses(critic, logs=logs)
            generator = outputs.compute_loss(generator_loss) if generator_loss else -critic
            logs |= {"critic_loss": critic, "generator_loss": generator}
            if auxiliary_losses:
                inputs = (
                    x if x is None else replicas.gather_batch(x)
                    for x in (labels, fake_labels, latents)
                )
                terms = auxiliary_losses(ForwardOutputs(outputs.real, outputs.fake, *inputs))
                critic, generator, logs["auxiliary_loss"] = (
                    critic + terms[0],
                    generator + terms[1],
                    terms[1],
                )
            logs |= {"feature_loss": feature_loss} if has_feature_loss else {}
            return Losses(critic, weight * generator + feature_loss, logs)

        return self.update_weights(batch, compute_losses, after_critic_update)

    def _generate_critic_inputs(self, batch: Batch, labels: Tensor) -> tuple[Tensor, ...]:
        """Return the real and fake inputs, the latents, and the loss on any frozen features."""
        real, latents = batch["real"], batch["latents"]
        if not self.encoder:
            fake = self.generator(self.make_generator_inputs(latents, labels), training=True)
            return real, fake, latents, self._compute_frechet_loss(fake, batch)
        (matching,), settings, count = (
            self.feature_matching,
            self.step_settings,
            ops.shape(latents)[0],
        )
        real_maps = matching.whiten_maps(
            matching.split_vectors(ops.cast(batch["real_features"], "float32"))
        )
        if settings.reconstruction_weight:
            latents = self.encoder.encode_images(real, real_maps, batch.get("labels"), latents)
        fake = self.generator(self.make_generator_inputs(latents, labels), training=True)
        fake_maps, loss = matching.compute_losses(
            fake, {n: x[:count] for n, x in real_maps.items()}, batch, settings
        )
        thumbnail_loss = ops.mean(ops.square(self.encoder.make_thumbnails(fake - real[:count])))
        loss += (
            _THUMBNAIL_WEIGHT * settings.reconstruction_weight * thumbnail_loss
            + compute_range_loss(fake)
            + self._compute_frechet_loss(fake, batch)
        )
        if self.reads_features:
            real, fake = map(matching.flatten_maps, (real_maps, fake_maps))
        return real, fake, latents, loss

    def _compute_frechet_loss(self, fake: Tensor, batch: Batch) -> Tensor:
        loss = self.frechet_loss
        return loss.compute_loss(fake, batch["updates_generator"]) if loss else 0.0

    def test_step(self, batch: Batch) -> Logs:
        """Return the variant's `measure` and the critic's accuracy."""
        if self.reads_features:
            return super().test_step(batch)
        outputs = self._compute_validation_outputs(batch)
        return self._compute_critic_metrics(*map(replicas.gather_batch, outputs))

    def compute_validation_metrics(self, train_batch: Batch, validation_batch: Batch) -> Logs:
        """Return `test_step`'s logs, and `overfit`: the probability that the critic scores a
        training example above a validation example, which is 0.5 without overfitting."""
        validation, fake = self._compute_validation_outputs(validation_batch)
        train = self._compute_validation_outputs(train_batch)[0]
        score = self.witness(train, fake)
        margins = ops.reshape(score(train), (-1, 1)) - ops.reshape(score(validation), (1, -1))
        overfit = 0.5 + ops.mean(ops.sign(margins)) / 2
        return self._compute_critic_metrics(validation, fake) | {"overfit": overfit}

    def _compute_critic_metrics(self, real: Tensor, fake: Tensor) -> Logs:
        scores = [self.witness(real, fake)(outputs) for outputs in (real, fake)]
        threshold = sum(map(ops.mean, scores)) / 2 if self.threshold is None else self.threshold
        signs = ops.sign(scores[0] - threshold), ops.sign(threshold - scores[1])
        return self.measure(real, fake) | {"accuracy": 0.5 + sum(map(ops.mean, signs)) / 4}

    def _compute_validation_outputs(self, batch: Batch) -> list[Tensor]:
        """Return the first head on `batch`, and on as many samples of fixed latents."""
        batch = batches.prepare_batch(self, batch)
        real, labels = batch["real"], batch.get("labels")
        shape = ops.shape(real)[0], self.latent_size
        latents = replicas.sample_normal(shape, tf.constant([self.seed, -1]))
        fake = self.generator(self.make_generator_inputs(latents, labels), training=False)
        labels = labels if self.critic_takes_labels else None
        packed = (self.augmentation.pack_batch(ops.cast(x, "float32")) for x in (real, fake))
        return [self.apply_critic(self.critic, examples, labels)[0] for examples in packed]


def has_sigmoid_output(network: keras.Model) -> bool:
    layers = [layer for layer in network.layers if not isinstance(layer, keras.layers.Reshape)]
    return bool(layers) and getattr(layers[-1], "activation", None) is keras.activations.sigmoid
