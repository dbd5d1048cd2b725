"""Loading --model as a `Sampler`. TensorFlow is imported only if there is no .tflite file."""

from pathlib import Path
from typing import Any

from tfgan_zoo.config import catalog
from tfgan_zoo.errors import ZooError
from tfgan_zoo.serving.tflite import load_tflite
from tfgan_zoo.storage.run_directory import find_inverse_file, find_model_file, find_run

# The float .tflite file gives the SavedModel's pixels, and loads many times faster.
_FORMAT_PREFERENCE = "tflite", "web", "saved_model", "tflite_float16", "tflite_int8"


def load(model: str | Path, inverse: bool = False) -> Any:
    """Open a pretrained name, a run, an export or SavedModel directory, or a .tflite file.

    Return a `Sampler`, or a `Translator`. `inverse` selects the second generator of `cyclegan`.
    """
    path = catalog.resolve_model(model)
    exported = find_model_file(path, _FORMAT_PREFERENCE)
    if inverse and exported and (inverse_path := find_inverse_file(exported)):
        return load(inverse_path)
    if exported and exported.is_file() and not inverse:
        return load_tflite(exported)
    if not exported and not find_run(path):
        raise ZooError(f"--model={path} is not a run, an export or a SavedModel")
    from tfgan_zoo.serving.keras_models import load_servable

    servable = load_servable(path)
    if inverse and not servable.inverse:
        raise ZooError(f"--model={model} has no inverse; name a cyclegan run or its export")
    return (servable.inverse if inverse and servable.inverse else servable).create_sampler()
