"""Converting the batches that `fit` gives to the named float32 arrays that losses read."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfgan_zoo.errors import ZooError
from tfgan_zoo.runtime import MIN_BATCH_SIZE
from tfgan_zoo.specs import ImageSpec, create_data_spec

type NamedArrays = dict[str, Any]
_MIN_8BIT_MAXIMUM = 32


def get_latent_size(generator: keras.Model) -> int:
    """Return the width of the generator's first input, or 0 if that is unknown or no vector."""
    if hasattr(generator, "latent_size"):
        return int(generator.latent_size)
    shape: Any = generator.inputs[0].shape if getattr(generator, "inputs", None) else ()
    return int(shape[1]) if len(shape) == 2 else 0


def prepare_batch(model: Any, batch: Any) -> NamedArrays:
    """Name the arrays, scale 8-bit values to [-1, 1], and convert labels to int32 indices."""
    batch, targets, _ = keras.utils.unpack_x_y_sample_weight(batch)
    if not isinstance(batch, dict):
        arrays = (array for array in (*keras.tree.flatten(batch), targets) if array is not None)
        batch = dict(zip(model.batch_keys, arrays, strict=False))
    batch = {name: tf.convert_to_tensor(array) for name, array in batch.items()}
    labels = batch.pop("labels", None)
    for name in batch.keys() & {"real", "inputs"}:
        batch[name] = _scale_examples(model, batch[name])
    if not model.classes:
        return batch
    if labels is None:
        raise ZooError(f"a model with classes={model.classes} trains on (examples, labels)")
    if labels.shape[1:] == (model.classes,) and model.classes > 1:
        labels = ops.argmax(labels, axis=1)
    if labels.shape[1:] not in ((), (1,)):
        raise ZooError(f"labels need shape (N,) or (N, {model.classes}), not {labels.shape}")
    return batch | {"labels": ops.reshape(ops.cast(labels, "int32"), (-1,))}


def _scale_examples(model: Any, examples: Any) -> Any:
    floats = ops.cast(examples, "float32")
    if examples.dtype == "uint8":
        return floats / 127.5 - 1
    if not _is_image_batch(examples) or _generates_8bit_values(model):
        return floats
    # `image_dataset_from_directory` and `tf.image.resize` give floats in [0, 255].
    return ops.where(ops.max(floats) >= _MIN_8BIT_MAXIMUM, floats / 127.5 - 1, floats)


def _is_image_batch(array: Any) -> bool:
    try:
        return isinstance(create_data_spec(array.shape[1:]), ImageSpec)
    except ZooError:  # A custom model may train on other data, such as sequences.
        return False


def _generates_8bit_values(model: Any) -> bool:
    if not model.latent_size:
        return False
    with tf.init_scope():
        inputs = tf.ones((MIN_BATCH_SIZE, model.latent_size)), tf.zeros(MIN_BATCH_SIZE, tf.int32)
        outputs = model.generator(model.make_generator_inputs(*inputs), training=False)
        return bool(ops.max(outputs) >= _MIN_8BIT_MAXIMUM)


def slice_batch(
    batch: NamedArrays, total_parts: int, first_part: int, part_count: int
) -> tuple[NamedArrays, Any]:
    """Return `part_count` of the batch's `total_parts`, and the size of one part."""
    first_array = next(iter(batch.values()))
    total = ops.shape(first_array)[0]
    size = -(-total // total_parts)
    if _is_image_batch(first_array):
        size = (max if isinstance(size, int) else tf.maximum)(size, MIN_BATCH_SIZE)
    if total_parts == 1 and (size is total or (isinstance(size, int) and size == total)):
        return dict(batch), size
    # An epoch's last batch may be too short to split, so the indices wrap around.
    indices = (tf.range(part_count * size) + first_part * size) % total
    return {name: tf.gather(array, indices) for name, array in batch.items()}, size
