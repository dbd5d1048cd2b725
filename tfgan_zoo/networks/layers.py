"""Layers that the network families share."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.networks.architecture import Architecture

_NEGATIVE_SLOPE = 0.2
register_serializable = keras.saving.register_keras_serializable("tfgan_zoo")


@register_serializable
class BatchNorm(layers.BatchNormalization):
    """Keras' batch norm over the global batch, as one fused kernel where there is one replica."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"epsilon": 1e-4, "momentum": 0.9, "synchronized": True} | options)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not training or tf.distribute.has_strategy():
            return super().call(inputs, training, mask)
        images = inputs if len(inputs.shape) == 4 else inputs[:, None, None, :]
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            images, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        for moving, current in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(moving * self.momentum + current * (1 - self.momentum))
        return outputs if len(inputs.shape) == 4 else ops.squeeze(outputs, (1, 2))


@register_serializable
class LeakyReLU(layers.Layer):
    """Differentiated from its output, so that TensorFlow can fuse it into a convolution."""

    def call(self, inputs: Any) -> Any:
        @tf.custom_gradient
        def activate(x: Any) -> Any:
            y = tf.nn.leaky_relu(x, _NEGATIVE_SLOPE)
            signs = tf.stop_gradient(y)
            return y, lambda dy: tf.raw_ops.LeakyReluGrad(
                gradients=dy, features=signs, alpha=_NEGATIVE_SLOPE
            )

        return activate(inputs)


@register_serializable
class DepthToSpace(layers.Layer):
    """Turns each position's channels into a block of positions."""

    def __init__(self, block: int, **options: Any) -> None:
        super().__init__(**options)
        self.block = block

    def call(self, inputs: Any) -> Any:
        return tf.nn.depth_to_space(inputs, self.block)


@register_serializable
class SpaceToDepth(DepthToSpace):
    """The inverse, after padding to whole blocks."""

    def call(self, inputs: Any) -> Any:
        bottom, right = (-side % self.block for side in inputs.shape[1:3])
        if bottom or right:
            inputs = ops.pad(inputs, [[0, 0], [0, bottom], [0, right], [0, 0]])
        return tf.nn.space_to_depth(inputs, self.block)


@register_serializable
class Standardize(layers.Layer):
    """Scales points from the data's units to zero mean and unit variance, or back."""

    def __init__(self, invert: bool = False, **options: Any) -> None:
        super().__init__(**options | {"dtype": "float32"})
        self.invert = invert

    def build(self, shape: tuple[int | None, ...]) -> None:
        self.mean = self.add_weight(shape[1:], "zeros", trainable=False, name="mean")
        self.stddev = self.add_weight(shape[1:], "ones", trainable=False, name="stddev")

    def initialize_from_data(
        self, dataset: Dataset, indices: np.ndarray, rng: np.random.Generator
    ) -> None:
        points = dataset.examples[indices]
        stddev = points.std(axis=0, dtype=np.float64)
        fitted = points.mean(axis=0, dtype=np.float64), np.where(stddev, stddev, 1)
        self.set_weights([np.resize(x, self.mean.shape) for x in fitted])  # Tiled for packing.

    def call(self, inputs: Any) -> Any:
        if self.invert:
            return inputs * self.stddev + self.mean
        return (inputs - self.mean) / self.stddev


def get_input_scale(critic: keras.Model) -> Any:
    """Return the unit of the critic's input gradients: for points, each coordinate's stddev."""
    return next((x.stddev for x in critic.layers if isinstance(x, Standardize)), 1.0)


@register_serializable
class Resize(layers.Layer):
    """Bilinear, in the layer's own precision."""

    def __init__(self, size: tuple[int, int], **options: Any) -> None:
        super().__init__(**options)
        self.size = tuple(size)

    def call(self, inputs: Any) -> Any:
        if tuple(inputs.shape[1:3]) == self.size:
            return inputs
        return ops.cast(tf.image.resize(inputs, self.size), inputs.dtype)


def apply_norm_activation(x: Any, name: str) -> Any:
    return layers.ReLU()(BatchNorm(name=f"{name}_norm")(x))


def upsample_2x(images: Any) -> Any:
    """Nearest-neighbour upsampling, in ops that XLA differentiates and TFLite has."""
    return DepthToSpace(2)(layers.Concatenate()([images] * 4))


def concatenate_labels(vector: Any, one_hot: Any) -> Any:
    return vector if one_hot is None else layers.Concatenate()([vector, one_hot])


def build_critic_heads(
    architecture: Architecture,
    inputs: Any,
    one_hot: Any,
    hidden: Any,
    patches: Any = None,
    **options: Any,
) -> keras.Model:
    """Add the output heads to a critic's last hidden vector and any patch features."""
    heads = [build_head(hidden, one_hot, architecture.critic_outputs, "head", **options)]
    if patches is not None:
        heads.append(
            build_head(patches, one_hot, architecture.critic_outputs, "patch_head", **options)
        )
    if architecture.auxiliary_outputs:
        heads.append(
            build_head(hidden, None, architecture.auxiliary_outputs, "auxiliary_head", **options)
        )
    return keras.Model(inputs, heads if len(heads) > 1 else heads[0], name="critic")


def build_head(hidden: Any, one_hot: Any, outputs: int, name: str, **options: Any) -> Any:
    """A critic's last layer. Labels scale its inputs, which makes it a projection critic."""
    hidden = layers.Activation(None, dtype="float32")(hidden)
    if one_hot is not None:
        gains = layers.Dense(
            hidden.shape[-1],
            kernel_initializer="zeros",
            bias_initializer="ones",
            dtype="float32",
            name=f"{name}_class_gains",
        )(one_hot)
        hidden *= gains if len(hidden.shape) == 2 else gains[:, None, None, :]
    return layers.Dense(outputs, dtype="float32", name=name, **options)(hidden)


def crop_images(images: Any, shape: tuple[int, ...]) -> Any:
    if tuple(images.shape[1:3]) == shape[:2]:
        return images
    excess = (0, images.shape[1] - shape[0]), (0, images.shape[2] - shape[1])
    return layers.Cropping2D(excess, dtype="float32")(images)


def fade_transparent_colors(images: Any) -> Any:
    """Make transparent pixels black, as in the data. The ramp avoids a step in int8."""
    colors, alpha = images[..., :3] + 1, images[..., 3:]
    return ops.concatenate([colors * ops.relu6(24 * alpha + 24) * (1 / 6) - 1, alpha], 3)
