"""The U-Net that translates images, and the PatchGAN critic (Isola et al. 2017).

The U-Net has no instance norm or dropout, and no op that depends on the input's size. So it gives
the same pixels in training previews, in int8 and in tiles, and a TFLite file can be resized.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.networks.layers import (
    BatchNorm,
    DepthToSpace,
    LeakyReLU,
    register_serializable,
)

_FILTERS, _UPSCALING_FILTERS = (24, 48, 96, 128), (48, 96)
_BLOCK_SIZE = 2


def get_geometry(architecture: Architecture) -> dict[str, int]:
    """The margin is the receptive field's radius in input pixels, rounded up to the stride."""
    stride, margin = (2, 12) if architecture.scale > 1 else (16, 80)
    return {
        "scale": architecture.scale,
        "stride": stride,
        "margin": margin,
        "has_inverse": architecture.has_inverse,
    }


@register_serializable
class BicubicUpsampling(layers.Layer):
    """A fixed convolution, whose ops work at any input size."""

    def __init__(self, scale: int, **options: Any) -> None:
        super().__init__(**options)
        self.scale = scale

    def call(self, images: Any) -> Any:
        centers = (np.arange(self.scale) + 0.5) / self.scale - 0.5
        d = np.abs(np.arange(-2, 3)[:, None] - centers)
        taps = np.where(
            d < 1, (1.5 * d - 2.5) * d * d + 1, (((2.5 - 0.5 * d) * d - 4) * d + 2) * (d < 2)
        )
        kernel = np.einsum("ap,bq,cd->abcpqd", taps, taps, np.eye(images.shape[3]))
        padded = tf.pad(images, [[0, 0], [2, 2], [2, 2], [0, 0]], "SYMMETRIC")
        blocks = tf.nn.conv2d(
            padded, tf.constant(kernel.reshape(*kernel.shape[:3], -1), images.dtype), 1, "VALID"
        )
        return tf.nn.depth_to_space(blocks, self.scale)


def build_generator(architecture: Architecture) -> keras.Model:
    scale, channels = architecture.scale, architecture.shape[2]
    filters = list(map(architecture.scale_width, _UPSCALING_FILTERS if scale > 1 else _FILTERS))
    inputs = keras.Input((None, None, architecture.input_channels), dtype="float32", name="inputs")

    def convolve(x: Any, count: int, size: int, stride: int, name: str) -> Any:
        # Batch statistics speed up translation, but their noise limits super-resolution's PSNR.
        options = {
            "use_bias": scale > 1,
            "kernel_initializer": keras.initializers.VarianceScaling(),
            "name": name,
        }
        x = layers.Conv2D(count, size, stride, "same", **options)(x)
        return layers.ReLU()(x if scale > 1 else BatchNorm(momentum=0.97, name=f"{name}_norm")(x))

    block_size = 1 if scale > 1 else _BLOCK_SIZE
    x = convolve(inputs, filters[0], 3 * block_size, block_size, "stem")
    skips = [x]
    for level, count in enumerate(filters[1:], 1):
        skips.append(x := convolve(x, count, 3, 2, f"down{level}"))
    x = x + convolve(x, filters[-1], 3, 1, "middle")
    for level in reversed(range(len(filters) - 1)):
        x = DepthToSpace(2)(convolve(x, 4 * filters[level], 1, 1, f"up{level}")) + skips[level]
        x = convolve(x, filters[level], 3, 1, f"fuse{level}") if level or scale > 1 else x
    block_size *= scale
    initializer = keras.initializers.VarianceScaling(0.003)
    x = layers.Conv2D(
        channels * block_size**2, 3, 1, "same", kernel_initializer=initializer, name="detail"
    )(x)
    if scale > 1:
        base = BicubicUpsampling(scale, dtype="float32")(inputs)
    else:  # An unpaired translator starts as the identity.
        kernel = np.eye(inputs.shape[3], channels)[None, None] * architecture.has_inverse
        colors = layers.Conv2D(
            channels, 1, kernel_initializer="zeros", dtype="float32", name="colors"
        )
        base = colors(inputs)
        colors.kernel.assign(kernel)
    return keras.Model(
        inputs, DepthToSpace(block_size, dtype="float32")(x) + base, name="generator"
    )


def build_patch_critic(architecture: Architecture) -> keras.Model:
    """Score each patch of an image, which for pix2pix has its input as further channels."""
    channels = (
        architecture.shape[2] + architecture.input_channels * architecture.critic_takes_inputs
    )
    x = inputs = keras.Input((None, None, channels), dtype="float32", name="examples")
    for level in range(3):
        x = layers.Conv2D(architecture.scale_width(32 << level), 4, 2, "same", name=f"down{level}")(
            x
        )
        x = LeakyReLU()(
            BatchNorm(name=f"norm{level}")(x) if level and architecture.critic_batch_norm else x
        )
    outputs = layers.Conv2D(
        architecture.critic_outputs, 4, 1, "same", dtype="float32", name="head"
    )(x)
    return keras.Model(inputs, outputs, name="critic")
