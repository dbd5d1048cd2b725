"""Residual networks, after Gulrajani et al. 2017, at any image size."""

from typing import Any

import keras
from keras import layers

from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.networks.layers import (
    LeakyReLU,
    apply_norm_activation,
    build_critic_heads,
    concatenate_labels,
    crop_images,
    upsample_2x,
)


def get_filters(architecture: Architecture, level: int) -> int:
    return architecture.scale_width(min(16 * 2**level, 256))


def _convolve(x: Any, filters: int, size: int, name: str, **options: Any) -> Any:
    return layers.Conv2D(filters, size, padding="same", name=name, **options)(x)


def build_generator(architecture: Architecture) -> keras.Model:
    height, width, level_count = architecture.get_base_grid()
    inputs, latents, one_hot = architecture.create_generator_inputs()
    base_filters = get_filters(architecture, level_count)
    x = layers.Dense(height * width * base_filters, name="stem")(
        concatenate_labels(latents, one_hot)
    )
    x = layers.Reshape((height, width, base_filters))(x)
    for level in reversed(range(level_count)):
        filters, name = get_filters(architecture, level), f"up{level}"
        y = _convolve(
            upsample_2x(apply_norm_activation(x, f"{name}a")),
            filters,
            3,
            f"{name}a",
            use_bias=False,
        )
        y = _convolve(apply_norm_activation(y, f"{name}b"), filters, 3, f"{name}b")
        x = y + upsample_2x(_convolve(x, filters, 1, f"{name}_skip", use_bias=False))
    x = _convolve(apply_norm_activation(x, "colours"), architecture.shape[2], 3, "colours")
    images = layers.Activation("tanh", dtype="float32")(x)
    return keras.Model(inputs, crop_images(images, architecture.shape), name="generator")


def build_critic(architecture: Architecture) -> keras.Model:
    inputs, x, one_hot = architecture.create_critic_inputs()
    for level in range(architecture.get_base_grid()[2] + 1):
        filters, name = get_filters(architecture, level + 1), f"down{level}"
        y = LeakyReLU()(
            _convolve(LeakyReLU()(x) if level else x, filters, 3, f"{name}a", strides=2)
        )
        skip = _convolve(x, filters, 2, f"{name}_skip", strides=2, use_bias=False)
        x = skip + _convolve(y, filters, 3, f"{name}b")
    return build_critic_heads(architecture, inputs, one_hot, layers.Flatten()(LeakyReLU()(x)))
