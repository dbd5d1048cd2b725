"""TensorFlow initialisation, and workarounds for its CPU kernels and its SavedModel loader."""

import contextlib
import glob
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfgan_zoo.errors import ZooError, summarize_error

MIN_BATCH_SIZE = 2
"""TensorFlow gives oneDNN unblocked weights for a convolution on a batch of 1. With AVX2 only,
that selects oneDNN's reference kernel, which is about 200 times slower."""


def enable_memory_growth() -> None:
    """Must precede the first TensorFlow op, which otherwise reserves all GPU memory."""
    for gpu in tf.config.list_physical_devices("GPU"):
        with contextlib.suppress(RuntimeError):  # The caller has already initialised the GPUs.
            tf.config.experimental.set_memory_growth(gpu, True)


def call_padded(function: Callable[..., Any], *inputs: Any) -> Any:
    """Call `function`, repeating a batch of 1 to `MIN_BATCH_SIZE` and trimming the outputs."""
    count = tf.shape(inputs[0])[0]
    padded_count = tf.maximum(count, MIN_BATCH_SIZE * tf.sign(count))
    indices = tf.minimum(tf.range(padded_count), count - 1)
    outputs = function(*(tf.gather(tensor, indices) for tensor in inputs))
    return tf.nest.map_structure(lambda tensor: tensor[:count], outputs)


def read_saved_model(directory: Path) -> Any:
    enable_memory_growth()
    try:
        if glob.escape(str(directory)) == str(directory):
            return tf.saved_model.load(str(directory))
        # TensorFlow treats the path as a glob pattern, so it cannot load one with brackets.
        with tempfile.TemporaryDirectory() as temporary_directory:
            target = f"{temporary_directory}/model"
            shutil.copytree(directory, target, copy_function=shutil.copyfile)
            return tf.saved_model.load(target)
    except (OSError, ValueError, IndexError, DecodeError, tf.errors.OpError) as error:
        raise ZooError(f"{directory} is corrupt: {summarize_error(error)}") from error
