"""A generator behind the exported interface, and its conversion to SavedModel and TFLite."""

import contextlib
import dataclasses
import io
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfgan_zoo import runtime
from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.serving.sampler import wrap_runtime
from tfgan_zoo.specs import ImageSpec
from tfgan_zoo.storage.metadata import SAVED_MODEL_METADATA_FILE, ModelMetadata

_TFLITE_OUTPUT_SIDE = 256


@dataclasses.dataclass(frozen=True)
class Servable:
    """A module whose `generate` maps the metadata's inputs to images in [0, 1], or to points."""

    metadata: ModelMetadata
    module: Any
    inverse: Servable | None = None

    @classmethod
    def from_keras(cls, generator: Any, metadata: ModelMetadata) -> Servable:
        """Wrap a float32 Keras generator of points, or of images in [-1, 1]."""

        def generate(*inputs: tf.Tensor) -> tf.Tensor:
            if metadata.translation:
                inputs = (2 * inputs[0] - 1,)
            outputs = generator(list(inputs) if len(inputs) > 1 else inputs[0], training=False)
            return metadata.spec.to_output_range(outputs)

        module = tf.Module()
        module.weights = [variable.value for variable in generator.weights]
        module.random_state = [v.value for v in generator.variables[len(module.weights) :]]
        module.generate = tf.function(generate, _get_input_specs(metadata, None), autograph=False)
        return cls(metadata, module)

    @classmethod
    def load(cls, directory: Path) -> Servable:
        if not (path := directory / SAVED_MODEL_METADATA_FILE).is_file():
            raise ZooError(f"{path} is missing, so {directory} is not a tfgan_zoo export")
        return cls(ModelMetadata.read(path), runtime.read_saved_model(directory))

    def get_weights(self) -> list[np.ndarray]:
        """Return the values in the order of the Keras generator's `weights`."""
        return [variable.numpy() for variable in self.module.weights]

    def create_sampler(self, device: str | None = None) -> Any:
        def run_model(**inputs: np.ndarray) -> np.ndarray:
            with tf.device(device) if device else contextlib.nullcontext():
                ordered = (inputs[spec.name] for spec in self.metadata.inputs)
                return runtime.call_padded(self.module.generate, *ordered).numpy()

        return wrap_runtime(self.metadata, run_model)

    def save(self, directory: Path) -> None:
        def generate(*inputs: tf.Tensor) -> tf.Tensor:
            for spec, labels in zip(self.metadata.inputs, inputs, strict=True):
                if spec.name == "labels":  # An invalid label would give a sample of no class.
                    is_valid = tf.reduce_all(
                        (labels >= 0) & (labels < len(self.metadata.class_names))
                    )
                    tf.debugging.Assert(
                        is_valid, ["labels must be indices into class_names:", labels]
                    )
            if not (geometry := self.metadata.translation):
                return runtime.call_padded(self.module.generate, *inputs)
            images, size = inputs[0], tf.shape(inputs[0])[1:3]
            for axis in (1, 2):  # The last row and column repeat up to a multiple of the stride.
                side = size[axis - 1]
                indices = tf.minimum(tf.range(side + -side % geometry["stride"]), side - 1)
                images = tf.gather(images, indices, axis=axis)
            height, width = tf.unstack(size * geometry["scale"])
            return runtime.call_padded(self.module.generate, images)[:, :height, :width]

        def generate_png(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            # TensorFlow Serving sends an output as base64 if its name ends in _bytes.
            pixels = tf.cast(tf.round(255 * generate(*inputs)), tf.uint8)
            return {"png_bytes": tf.io.encode_png(pixels)}

        functions: dict[str, Any] = {
            "serving_default": lambda *x: {self.metadata.spec.name: generate(*x)}
        }
        functions |= {"png": generate_png} if isinstance(self.metadata.spec, ImageSpec) else {}
        signatures = {name: self._trace(function, None) for name, function in functions.items()}
        try:
            tf.saved_model.save(self.module, str(directory), signatures)
        except tf.errors.OpError as error:
            raise ZooError(f"could not write {directory}: {summarize_error(error)}") from error
        (directory / SAVED_MODEL_METADATA_FILE).parent.mkdir()
        (directory / SAVED_MODEL_METADATA_FILE).write_bytes(self.metadata.encode())

    def convert_to_tflite(self, format_name: str) -> bytes:
        """Return a flatbuffer with builtin ops only and a batch size of 1."""
        function = self._trace(lambda *x: {self.metadata.spec.name: self.module.generate(*x)}, 1)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function], self.module)
        if format_name != "tflite":
            # For int8 this is dynamic-range quantisation, which is more accurate than calibration.
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if format_name == "tflite_float16":
            converter.target_spec.supported_types = [tf.float16]
        try:
            return bytes(converter.convert())
        except Exception as error:  # The converter's error class is not public.
            raise ZooError(f"TFLite conversion failed: {summarize_error(error)}") from error

    def _trace(self, function: Any, batch_size: int | None) -> Any:
        specs = _get_input_specs(self.metadata, batch_size)
        return tf.function(function, autograph=False).get_concrete_function(*specs)


def is_gpu_delegate_compatible(flatbuffer: bytes) -> bool:
    """Run TensorFlow's static analysis, which reports its result only as printed text."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        tf.lite.experimental.Analyzer.analyze(model_content=flatbuffer, gpu_compatibility=True)
    return "looks compatible with GPU delegate" in text.getvalue()


def _get_input_specs(metadata: ModelMetadata, batch_size: int | None) -> list[tf.TensorSpec]:
    """A TFLite file has static shapes for the GPU delegate. Its runtime can resize them."""
    side = (
        _TFLITE_OUTPUT_SIDE // metadata.translation["scale"]
        if batch_size and metadata.translation
        else None
    )
    shapes = ([length or side for length in spec.shape] for spec in metadata.inputs)
    return [
        tf.TensorSpec((batch_size, *shape), x.dtype, x.name)
        for x, shape in zip(metadata.inputs, shapes, strict=True)
    ]
