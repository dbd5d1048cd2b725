"""DCGAN (Radford et al. 2016), at any image size."""

from typing import Any

import keras
from keras import layers

from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.networks.layers import BatchNorm, build_critic_heads, concatenate_labels, crop_images


def _get_filters(architecture: Architecture, level: int) -> int:
    return architecture.scale_width(min(32 * 2**level, 512))


def _get_initializer() -> dict[str, Any]:
    return {"kernel_initializer": keras.initializers.RandomNormal(stddev=0.02)}


def build_generator(architecture: Architecture) -> keras.Model:
    height, width, level_count = architecture.get_base_grid()
    inputs, latents, one_hot = architecture.create_generator_inputs()
    filters = _get_filters(architecture, level_count)
    x = layers.Dense(height * width * filters, use_bias=False, name="stem", **_get_initializer())(
        concatenate_labels(latents, one_hot)
    )
    x = layers.Reshape((height, width, filters))(x)
    for level in reversed(range(level_count)):
        x = layers.ReLU()(BatchNorm(name=f"norm{level}")(x))
        filters = _get_filters(architecture, level) if level else architecture.shape[2]
        x = layers.Conv2DTranspose(
            filters, 4, 2, "same", use_bias=not level, name=f"up{level}", **_get_initializer()
        )(x)
    images = layers.Activation("tanh", dtype="float32")(x)
    return keras.Model(inputs, crop_images(images, architecture.shape), name="generator")


def build_critic(architecture: Architecture) -> keras.Model:
    inputs, x, one_hot = architecture.create_critic_inputs()
    for level in range(architecture.get_base_grid()[2]):
        has_norm = level and architecture.critic_batch_norm
        x = layers.Conv2D(
            _get_filters(architecture, level + 1),
            4,
            2,
            "same",
            use_bias=not has_norm,
            name=f"down{level}",
            **_get_initializer(),
        )(x)
        x = layers.LeakyReLU(0.2)(BatchNorm(name=f"norm{level}")(x) if has_norm else x)
    return build_critic_heads(
        architecture, inputs, one_hot, layers.Flatten()(x), **_get_initializer()
    )
