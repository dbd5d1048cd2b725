"""Augmentations of the critic's input, for real and generated images."""

from typing import Any

import keras
import tensorflow as tf

from tfgan_zoo import replicas
from tfgan_zoo.variants.regularizers import StepSettings

MAX_PROBABILITY = 0.8
OVERFIT_THRESHOLD = 0.6
"""The fraction of pairs in which a training example outscores a validation example."""
_EXAMPLES_PER_UNIT_PROBABILITY, _MAX_PROBABILITY_DELTA = 200_000, 0.05


def shift_images(images: tf.Tensor, max_shift: int, seed: tf.Tensor) -> tf.Tensor:
    """Moves a batch by up to `max_shift` pixels each way, mirroring its edges.

    A strided critic cannot detect some artefacts whose period equals its stride, unless its
    input moves.
    """
    padded = tf.pad(images, [[0, 0], [max_shift] * 2, [max_shift] * 2, [0, 0]], "SYMMETRIC")
    offset = tf.random.stateless_uniform((2,), seed, 0, 2 * max_shift + 1, tf.int32)
    height, width = images.shape[1:3]
    if tf.__internal__.get_enclosing_xla_context():
        # XLA would recompile the step for each offset of a slice. Without XLA, a roll is slow.
        return tf.roll(padded, -offset, axis=(1, 2))[:, :height, :width]
    shifted = tf.slice(padded, [0, offset[0], offset[1], 0], [-1, height, width, -1])
    return tf.ensure_shape(shifted, images.shape)


def apply_diffaugment(images: tf.Tensor, probability: Any, seed: tf.Tensor) -> tf.Tensor:
    """Colour, translation and cutout (Zhao et al. 2020), each on an image with `probability`.

    While that is below 1, the data can still be told from its augmented form, so the generator
    gains nothing by imitating an augmentation (Karras et al. 2020).
    """
    uniforms = replicas.sample_uniform((tf.shape(images)[0], 10), seed)
    color_mask, shift_mask, cutout_mask = tf.unstack(
        tf.cast(uniforms[:, :3] < probability, images.dtype), axis=1
    )
    amounts = 2 * uniforms[:, 3:] - 1
    images = _jitter_colors(images, amounts[:, :3] * color_mask[:, None])
    images = _translate_images(images, amounts[:, 3:5] * shift_mask[:, None])
    rows, columns = (
        tf.cast(tf.abs(tf.linspace(-1.0, 1.0, side) - amounts[:, 5 + axis, None]) < 0.5, "float32")
        for axis, side in enumerate(images.shape[1:3])
    )
    return images * (
        1 - (cutout_mask[:, None] * rows)[:, :, None, None] * columns[:, None, :, None]
    )


def _jitter_colors(images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
    """Changes brightness, saturation and contrast by amounts in [-1, 1]. Alpha stays."""
    brightness, saturation, contrast = tf.unstack(amounts[:, :, None, None, None], axis=1)
    has_alpha = images.shape[3] == 4
    colors = images[..., :3] if has_alpha else images
    if colors.shape[3] > 1:
        colors += saturation * (colors - tf.reduce_mean(colors, 3, keepdims=True))
    mean = tf.reduce_mean(colors, (1, 2, 3), keepdims=True)
    colors = colors * (1 + contrast / 2) + (brightness - contrast * mean) / 2
    return tf.concat([colors, images[..., 3:]], 3) if has_alpha else colors


def _translate_images(images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
    """Moves each image by up to an eighth, as products with 0-1 matrices: gathers are slower."""
    _, height, width, channels = images.shape

    def build_shift_matrix(side: int, amount: tf.Tensor) -> tf.Tensor:
        offsets = tf.cast(tf.round(amount * (round(side / 8) + 0.499)), tf.int32)
        return tf.one_hot(tf.range(side) + offsets[:, None], side)

    for axis, (side, other) in enumerate(((height, width), (width, height))):
        flat = build_shift_matrix(side, amounts[:, axis]) @ tf.reshape(
            images, (-1, side, other * channels)
        )
        images = tf.transpose(tf.reshape(flat, (-1, side, other, channels)), (0, 2, 1, 3))
    return images


def pack_examples(examples: tf.Tensor, size: int) -> tf.Tensor:
    """Joins each `size` examples along their last axis (Lin et al. 2018). A short batch wraps."""
    count = tf.shape(examples)[0]
    starts = tf.range(0, count, size)
    return tf.concat([tf.gather(examples, (starts + i) % count) for i in range(size)], -1)


class AugmentationPipeline(keras.layers.Layer):
    """Shifts, augments and packs the critic's input."""

    def __init__(self, settings: StepSettings) -> None:
        super().__init__(name="augmentation", dtype="float32")
        self.max_shift, self.mode, self.packing = settings.shift, settings.augment, settings.packing
        if self.mode == "adaptive":
            self.probability = self.add_weight((), "zeros", trainable=False, name="probability")
        self.built = True

    def augment_batch(self, batch: tf.Tensor, shift_seed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Real and generated batches share `shift_seed`, as a shift moves a whole batch."""
        shifted = shift_images(batch, self.max_shift, shift_seed) if self.max_shift else batch
        if self.mode == "off":
            return self.pack_batch(shifted)
        if self.mode == "diffaugment":
            return self.pack_batch(apply_diffaugment(shifted, MAX_PROBABILITY, seed))
        probability = tf.identity(self.probability.value)
        augmented = tf.cond(
            probability > 0, lambda: apply_diffaugment(shifted, probability, seed), lambda: shifted
        )
        return self.pack_batch(tf.ensure_shape(augmented, shifted.shape))

    def pack_batch(self, batch: tf.Tensor) -> tf.Tensor:
        return pack_examples(batch, self.packing) if self.packing > 1 else batch

    def update_probability(self, overfit: float, example_count: int) -> None:
        """Raise the probability if `overfit` is high, else lower it, in proportion to the count."""
        delta = min(example_count / _EXAMPLES_PER_UNIT_PROBABILITY, _MAX_PROBABILITY_DELTA)
        value = float(self.probability.numpy()) + (delta if overfit > OVERFIT_THRESHOLD else -delta)
        self.probability.assign(min(max(value, 0), MAX_PROBABILITY))
