"""Frozen ImageNet networks with named stage outputs, for losses and metrics."""

import dataclasses
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgan_zoo.config import catalog
from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.storage import files

type Weights = Mapping[str, np.ndarray]
type StageOutputs = dict[str, Any]
_LOSS_INPUT_SIDE, _CONNECT_TIMEOUT_SECONDS = 128, 5
_IMAGENET_MEAN, _IMAGENET_STDDEV = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone(keras.Model):
    """Maps RGB images in [0, 1] to named outputs, among them the pooled "features".

    Its weights are constants, so no optimiser, checkpoint or export can include them.
    """

    def __init__(self, name: str, weights: Weights, precision: str = "float32") -> None:
        super().__init__(name=name, trainable=False, dtype="float32", autocast=False)
        self._compute_outputs = lambda images: _ARCHITECTURES[name](
            weights, tf.cast(images, precision)
        )
        self.built = True

    def call(self, images: Any) -> StageOutputs:
        return self._compute_outputs(images)


def download_weights(name: str, remedy: str) -> Path:
    """Return the cached weights, after downloading them once. `remedy` ends the error message."""
    import huggingface_hub as hub

    repository, revision = catalog.BACKBONES[name]
    if (supplied := files.get_cache_directory("backbones") / f"{name}.safetensors").is_file():
        return supplied
    try:
        if not hub.try_to_load_from_cache(repository, "model.safetensors", revision=revision):
            # Without a connection this fails at once, while a download retries with backoff.
            hub.get_session().head(hub.constants.ENDPOINT, timeout=_CONNECT_TIMEOUT_SECONDS)
        return Path(hub.hf_hub_download(repository, "model.safetensors", revision=revision))
    except Exception as error:  # The client raises its own errors and its HTTP library's.
        cause = textwrap.shorten(summarize_error(error), 80)
        raise ZooError(
            f"could not fetch {repository} from Hugging Face ({cause}); "
            f"save its model.safetensors as {supplied}, or {remedy}"
        ) from error


def load_backbone(
    name: str, path: Path, precision: str = "float32", omit_last_stage: bool = False
) -> Backbone:
    """ResNet's last stage has most of its constants, which fill every graph that calls it."""
    from safetensors.numpy import load_file

    weights = {
        n: x for n, x in load_file(path).items() if not (omit_last_stage and n.startswith("layer4"))
    }
    return Backbone(name, weights, precision)


def get_input_size(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the size at which a loss's backbone sees images of `shape`: about 128x128."""
    factor = min(2, _LOSS_INPUT_SIDE / (shape[0] * shape[1]) ** 0.5)
    factor = 1 if 0.85 < factor < 1.3 else factor
    return max(16, round(shape[0] * factor)), max(16, round(shape[1] * factor))


def get_stage_shapes(shape: tuple[int, ...]) -> dict[str, tuple[int, int, int]]:
    """Return the shapes of ResNet-18's deep maps, for images of `shape`."""
    height, width = get_input_size(shape)
    stages = {"stage2": (8, 128), "stage3": (16, 256)}
    return {
        n: (-(-height // stride), -(-width // stride), size) for n, (stride, size) in stages.items()
    }


@dataclasses.dataclass(frozen=True)
class _FoldedLayers:
    weights: Weights
    epsilon: float

    def convolve(self, x: Any, name: str, norm: str, stride: int = 1, pad: bool = True) -> Any:
        """A convolution with its batch norm folded in, padded evenly as PyTorch does."""
        gain, offset, mean, variance = (
            self.weights[f"{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        factor = gain / np.sqrt(variance + np.float32(self.epsilon))
        kernel = np.einsum("oihw,o->hwio", self.weights[f"{name}.weight"], factor)
        paddings = [[0, 0], *([side // 2 * pad] * 2 for side in kernel.shape[:2]), [0, 0]]
        # Only the named paddings let TensorFlow fuse the bias and activation.
        padding = "VALID" if not pad else "SAME" if stride == 1 else paddings
        x = tf.nn.conv2d(x, tf.constant(kernel, x.dtype), stride, padding)
        return tf.nn.bias_add(x, tf.constant(offset - mean * factor, x.dtype))


def _add_logits(weights: Weights, feature_map: Any) -> StageOutputs:
    features = tf.cast(tf.reduce_mean(feature_map, (1, 2)), "float32")
    return {"features": features, "logits": features @ weights["fc.weight"].T + weights["fc.bias"]}


def _call_resnet18(weights: Weights, images: Any) -> StageOutputs:
    layers = _FoldedLayers(weights, 1e-5)
    outputs: StageOutputs = {}
    x = tf.nn.relu(layers.convolve((images - _IMAGENET_MEAN) / _IMAGENET_STDDEV, "conv1", "bn1", 2))
    x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 0], [1, 0], [0, 0]]), 3, 2, "VALID")
    for stage in range(1, 5):
        if f"layer{stage}.0.conv1.weight" not in weights:
            return outputs
        for block in (f"layer{stage}.0.", f"layer{stage}.1."):
            downsamples = f"{block}downsample.0.weight" in weights
            inner = tf.nn.relu(layers.convolve(x, f"{block}conv1", f"{block}bn1", 1 + downsamples))
            if downsamples:
                x = layers.convolve(x, f"{block}downsample.0", f"{block}downsample.1", 2)
            x = tf.nn.relu(layers.convolve(inner, f"{block}conv2", f"{block}bn2") + x)
        outputs[f"stage{stage}"] = x
    return outputs | _add_logits(weights, x)


def _call_inception_v3(weights: Weights, images: Any) -> StageOutputs:
    layers = _FoldedLayers(weights, 1e-3)

    def convolve(x: Any, name: str, stride: int = 1, pad: bool = True) -> Any:
        return tf.nn.relu(layers.convolve(x, f"{name}.conv", f"{name}.bn", stride, pad))

    def apply_branch(x: Any, block: str, name: str, downsamples: bool = False) -> Any:
        """The convolutions NAME, or NAME_1, NAME_2 and so on. Only the last one downsamples."""
        stem = f"{block}.branch{name}"
        parts = [stem + tail for tail in ("", "_1", "_2", "_3", "_4", "_5")]
        *first, last = (part for part in parts if f"{part}.conv.weight" in weights)
        for part in first:
            x = convolve(x, part)
        return convolve(x, last, 2, False) if downsamples else convolve(x, last)

    def average_pool(x: Any) -> Any:
        return tf.nn.avg_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 1, "VALID")

    def max_pool(x: Any) -> Any:
        return tf.nn.max_pool2d(x, 3, 2, "VALID")

    def apply_mixed_block(x: Any, block: str, *names: str) -> Any:
        parts = [apply_branch(x, block, name) for name in ("1x1", *names)]
        return tf.concat([*parts, apply_branch(average_pool(x), block, "_pool")], 3)

    def apply_reduction_block(x: Any, block: str, *names: str) -> Any:
        return tf.concat([*(apply_branch(x, block, name, True) for name in names), max_pool(x)], 3)

    x = convolve(2 * images - 1, "Conv2d_1a_3x3", 2, False)
    x = max_pool(convolve(convolve(x, "Conv2d_2a_3x3", 1, False), "Conv2d_2b_3x3"))
    x = max_pool(convolve(convolve(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", 1, False))
    for letter in "bcd":
        x = apply_mixed_block(x, f"Mixed_5{letter}", "5x5", "3x3dbl")
    x = apply_reduction_block(x, "Mixed_6a", "3x3", "3x3dbl")
    for letter in "bcde":
        x = apply_mixed_block(x, f"Mixed_6{letter}", "7x7", "7x7dbl")
    x = apply_reduction_block(x, "Mixed_7a", "3x3", "7x7x3")
    for block in ("Mixed_7b", "Mixed_7c"):
        parts = [apply_branch(x, block, "1x1")]
        for name, fork in (("3x3", 2), ("3x3dbl", 3)):
            stem = apply_branch(x, block, name)
            parts += [convolve(stem, f"{block}.branch{name}_{fork}{side}") for side in "ab"]
        x = tf.concat([*parts, apply_branch(average_pool(x), block, "_pool")], 3)
    return _add_logits(weights, x)


def _call_dinov2(weights: Weights, images: Any) -> StageOutputs:
    """DINOv2-small's class token, for square images whose side is a multiple of 14."""

    def apply_dense(x: Any, name: str) -> Any:
        with tf.init_scope():  # As graph constants, these would take seconds to optimise.
            kernel = tf.constant(weights[f"{name}.weight"])
        return tf.nn.bias_add(tf.matmul(x, kernel, transpose_b=True), weights[f"{name}.bias"])

    def normalize(x: Any, name: str) -> Any:
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-6) * weights[f"{name}.weight"] + weights[
            f"{name}.bias"
        ]

    # The position embeddings are resized as PyTorch does it: bicubic, with a = -0.75.
    side, positions = images.shape[1] // 14, weights["embeddings.position_embeddings"][0]
    sources = np.arange(-2, 39)
    d = np.abs(((np.arange(side) + 0.5) * 37 / side - 0.5)[:, None] - sources)
    taps = np.where(
        d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4) * (d < 2)
    )
    resize = taps @ np.eye(37)[sources.clip(0, 36)]
    grid = np.einsum(
        "ai,bj,ijc->abc", resize, resize, positions[1:].reshape(37, 37, -1), optimize=True
    )
    name = "embeddings.patch_embeddings.projection"
    kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
    x = tf.nn.conv2d((images - _IMAGENET_MEAN) / _IMAGENET_STDDEV, kernel, 14, "VALID")
    x = tf.reshape(x + np.float32(grid + weights[f"{name}.bias"]), (-1, side * side, 384))
    x = tf.concat(
        [tf.zeros_like(x[:, :1]) + (weights["embeddings.cls_token"] + positions[0]), x], 1
    )
    x, length = tf.reshape(x, (-1, 384)), side * side + 1
    for layer in (f"encoder.layer.{index}." for index in range(12)):
        inputs = normalize(x, f"{layer}norm1")
        query, key, value = (
            tf.transpose(
                tf.reshape(
                    apply_dense(inputs, f"{layer}attention.attention.{part}"), (-1, length, 6, 64)
                ),
                (0, 2, 1, 3),
            )
            for part in ("query", "key", "value")
        )
        attended = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 8) @ value
        attended = tf.reshape(tf.transpose(attended, (0, 2, 1, 3)), (-1, 384))
        x += (
            apply_dense(attended, f"{layer}attention.output.dense")
            * weights[f"{layer}layer_scale1.lambda1"]
        )
        hidden = tf.nn.gelu(apply_dense(normalize(x, f"{layer}norm2"), f"{layer}mlp.fc1"))
        x += apply_dense(hidden, f"{layer}mlp.fc2") * weights[f"{layer}layer_scale2.lambda1"]
    return {"features": normalize(x[::length], "layernorm")}


_ARCHITECTURES = {
    "resnet18": _call_resnet18,
    "inception_v3": _call_inception_v3,
    "dinov2": _call_dinov2,
}
