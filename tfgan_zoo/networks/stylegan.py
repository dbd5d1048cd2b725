"""A generator in the style of StyleGAN2 (Karras et al. 2020), at any image size.

It has no per-pixel noise, so that a latent alone determines an image.
"""

from typing import Any

import keras
from keras import layers, ops

from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.networks.layers import (
    Resize,
    concatenate_labels,
    crop_images,
    register_serializable,
    upsample_2x,
)
from tfgan_zoo.networks.resnet import get_filters

_MAPPING_LAYERS = 2


@register_serializable
class ModulatedConv(layers.Layer):
    """A convolution whose kernel each style scales by input channel, then normalises by output.

    Scaling the activations instead gives the same result from one ordinary convolution.
    """

    def __init__(self, count: int, size: int, demodulate: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.count, self.size, self.demodulate = count, size, demodulate

    def build(self, shapes: list[tuple[int, ...]]) -> None:
        channels, style_size = shapes[0][-1], shapes[1][-1]
        initializer = keras.initializers.VarianceScaling(1 if self.demodulate else 0.05)
        shape = self.size, self.size, channels, self.count
        self.kernel = self.add_weight(shape, initializer, name="kernel")
        self.bias = self.add_weight((self.count,), "zeros", name="bias")
        self.affine = self.add_weight((style_size, channels), "glorot_uniform", name="affine")

    def call(self, inputs: list[Any]) -> Any:
        x, style = inputs

        def broadcast_spatially(vectors: Any) -> Any:
            return ops.reshape(vectors, (-1, 1, 1, vectors.shape[-1]))

        scales = 1 + ops.matmul(style, self.affine)
        x = ops.conv(x * broadcast_spatially(scales), self.kernel, padding="same")
        if self.demodulate:
            squared_norms = ops.matmul(
                ops.square(scales), ops.sum(ops.square(self.kernel), axis=(0, 1))
            )
            x *= broadcast_spatially(ops.rsqrt(squared_norms + 1e-4))
        return x + self.bias


@register_serializable
class LearnedConstant(layers.Layer):
    """The same learned array for each example in the batch."""

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(**options)
        self.shape = tuple(shape)

    def build(self, _: Any) -> None:
        initializer = keras.initializers.RandomNormal(stddev=1)
        self.constant = self.add_weight((1, *self.shape), initializer, name="constant")

    def call(self, batch: Any) -> Any:
        return self.constant + ops.reshape(ops.zeros_like(batch[:, :1]), (-1, 1, 1, 1))


def build_generator(architecture: Architecture) -> keras.Model:
    height, width, level_count = architecture.get_base_grid()
    inputs, latents, one_hot = architecture.create_generator_inputs()
    style = concatenate_labels(latents, one_hot)
    for index in range(_MAPPING_LAYERS):
        style = layers.Dense(architecture.scale_width(128), "leaky_relu", name=f"mapping{index}")(
            style
        )
    x = LearnedConstant((height, width, get_filters(architecture, level_count)), name="start")(
        style
    )
    images = None
    for level in reversed(range(level_count + 1)):
        x = x if images is None else upsample_2x(x)
        for name in "ab" if level else "a":
            conv = ModulatedConv(get_filters(architecture, level), 3, name=f"level{level}{name}")
            x = layers.LeakyReLU(0.2)(conv([x, style]))
        colors = ModulatedConv(architecture.shape[2], 1, False, name=f"colours{level}")([x, style])
        images = colors if images is None else colors + Resize(colors.shape[1:3])(images)
    # As in the paper, there is no tanh: without normalisation it saturates permanently.
    images = layers.Activation(None, dtype="float32")(images)
    return keras.Model(inputs, crop_images(images, architecture.shape), name="generator")
