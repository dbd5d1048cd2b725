"""The generator for photographs, and the critic that reads frozen features."""

import itertools
import math
from typing import Any

import keras
from keras import layers, ops

from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.networks.backbones import get_stage_shapes
from tfgan_zoo.networks.layers import (
    BatchNorm,
    DepthToSpace,
    LeakyReLU,
    Resize,
    build_head,
    concatenate_labels,
    crop_images,
    fade_transparent_colors,
    register_serializable,
)

_FILTERS = (192, 128, 96, 48, 24, 16, 12, 8)
"""From the coarsest feature map on, so that a larger size only adds layers."""
_MAX_BASE_SIDE, _COARSE_LEVEL, _FINE_LEVEL = 6, 2, 4


def _get_initializer(gain: float = 1.0) -> keras.initializers.Initializer:
    return keras.initializers.VarianceScaling(gain**2 / 3, distribution="uniform")


@register_serializable
class NearestInitializer(keras.initializers.Initializer):
    """Makes a transposed convolution or a pixel shuffle start without a checkerboard (ICNR)."""

    def __init__(self, gain: float = 1.0, is_transposed: bool = False) -> None:
        self.gain, self.is_transposed = gain, is_transposed

    def __call__(self, shape: tuple[int, ...], dtype: Any = None) -> Any:
        if not self.is_transposed:
            return ops.tile(_get_initializer(self.gain)((*shape[:3], shape[3] // 4)), (1, 1, 1, 4))
        kernel = _get_initializer(self.gain / 2)((2, 2, shape[3], shape[2]))
        return ops.repeat(ops.repeat(ops.transpose(kernel, (0, 1, 3, 2)), 2, 0), 2, 1)

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))


@register_serializable
class Modulate(layers.Layer):
    """Scales and shifts each channel by a linear function of a vector (FiLM)."""

    def build(self, shapes: list[tuple[int, ...]]) -> None:
        size = 2 * shapes[0][-1]
        self.kernel = self.add_weight((shapes[1][-1], size), _get_initializer(0.1), name="kernel")
        self.bias = self.add_weight((size,), "zeros", name="bias")

    def call(self, inputs: list[Any]) -> Any:
        x, vector = inputs
        parameters = ops.reshape(
            ops.matmul(vector, self.kernel) + self.bias, (-1, 1, 1, 2 * x.shape[-1])
        )
        scale, offset = ops.split(parameters, 2, axis=3)
        return x * (1 + scale) + offset


def build_generator(architecture: Architecture) -> keras.Model:
    """Each level doubles the size. The output sums colours from a coarse level and the finest."""
    *size, channels = architecture.shape
    level_count = max(3, math.ceil(math.log2(max(size) / _MAX_BASE_SIDE)))
    height, width = (-(-side // 2**level_count) for side in size)
    inputs, latents, one_hot = architecture.create_generator_inputs()
    vector, filters = (
        concatenate_labels(latents, one_hot),
        list(map(architecture.scale_width, _FILTERS)),
    )
    x = layers.Dense(
        height * width * filters[0], kernel_initializer=_get_initializer(), name="stem"
    )(vector)
    x, images = LeakyReLU()(layers.Reshape((height, width, filters[0]))(x)), None
    for level in range(1, level_count):
        options = {"use_bias": False, "kernel_initializer": NearestInitializer(is_transposed=True)}
        x = layers.Conv2DTranspose(filters[level], 4, 2, "same", name=f"up{level}", **options)(x)
        x = BatchNorm(name=f"up{level}_norm")(x)
        x = LeakyReLU()(Modulate(name=f"up{level}_modulation")([x, vector]))
        if level >= _FINE_LEVEL or level == level_count - 1:
            initializer = NearestInitializer(0.1)
            detail = layers.Conv2D(
                4 * channels, 3, 1, "same", kernel_initializer=initializer, name=f"colors{level}"
            )(x)
            detail = DepthToSpace(2, dtype="float32")(detail)
            images = (
                detail
                if images is None
                else detail + Resize(detail.shape[1:3], dtype="float32")(images)
            )
        elif level == _COARSE_LEVEL:
            images = layers.Conv2D(
                channels, 1, kernel_initializer=_get_initializer(0.1), name="coarse_colors"
            )(x)
    images = fade_transparent_colors(images) if architecture.premultiplied else images
    return keras.Model(inputs, crop_images(images, architecture.shape), name="photo_generator")


def build_feature_critic(architecture: Architecture) -> keras.Model:
    """Read the flattened feature maps of `FeatureMatching`, with a head for each one's patches.

    The first head scores the whole image, from the deepest map.
    """
    shapes = list(get_stage_shapes(architecture.shape).values())
    sizes = list(map(math.prod, shapes))
    inputs, vector, one_hot = architecture.create_critic_inputs((sum(sizes),))
    heads, filters, outputs = [], architecture.scale_width(64), architecture.critic_outputs
    for index, (shape, x) in enumerate(
        zip(shapes, ops.split(vector, list(itertools.accumulate(sizes[:-1])), axis=1), strict=True)
    ):
        x = layers.Reshape(shape)(x)
        for name, count, size, stride in (("project", filters, 1, 1), ("down", 2 * filters, 3, 2)):
            options = {"kernel_initializer": _get_initializer(), "name": f"{name}{index}"}
            x = LeakyReLU()(layers.Conv2D(count, size, stride, "same", **options)(x))
        if architecture.patch_head:
            heads.append(build_head(x, one_hot, outputs, f"patch_head{index}"))
    x = (
        layers.Flatten()(x)
        if not architecture.input_channels
        else layers.GlobalAveragePooling2D()(x)
    )
    heads.insert(0, build_head(x, one_hot, outputs, "head"))
    if architecture.auxiliary_outputs:
        heads.append(build_head(x, None, architecture.auxiliary_outputs, "auxiliary_head"))
    return keras.Model(inputs, heads if len(heads) > 1 else heads[0], name="feature_critic")
