"""Feature extractors, in whose outputs images are compared."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfgan_zoo import runtime
from tfgan_zoo.config import catalog
from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.metrics import pixels
from tfgan_zoo.networks import backbones
from tfgan_zoo.progress import track_progress
from tfgan_zoo.storage import files
from tfgan_zoo.storage.export_directory import hash_files

_CACHE_VERSION = 2
_INPUT_SIDES_AND_BATCH_SIZES = {
    "resnet18": (64, 100),
    "inception_v3": (299, 8),
    "dinov2": (128, 16),
}


@dataclasses.dataclass(frozen=True)
class Extractor:
    name: str
    digest: str
    """Identifies the weights."""
    function: Callable[[Any], dict[str, Any]]
    """Maps grey or RGB images in [0, 1] to "features", and to "logits" if it classifies."""
    batch_size: int

    def extract(self, images: np.ndarray, indices: np.ndarray, title: str) -> dict[str, np.ndarray]:
        """Return the outputs for the uint8 `images[indices]`."""
        batches = np.split(indices, range(self.batch_size, len(indices), self.batch_size))
        results = [
            self.function(tf.constant(pixels.composite_on_white(images[batch]) / 255))
            for batch in track_progress(batches, len(indices), title)
        ]
        outputs = {
            name: np.concatenate([result[name] for result in results]) for name in results[0]
        }
        if not all(np.isfinite(values).all() for values in outputs.values()):
            raise ZooError(f"the extractor {self.name} returns values that are not finite")
        return {name: values.reshape(len(indices), -1) for name, values in outputs.items()}

    def get_cached_features(self, dataset: Dataset, indices: np.ndarray) -> np.ndarray:
        key = f"{_CACHE_VERSION} {self.digest} {dataset.digest} {dataset.spec}".encode()
        name = hashlib.sha256(key + indices.tobytes()).hexdigest()
        path = files.get_cache_directory("features") / name
        try:
            return np.load(path, allow_pickle=False)
        except OSError, ValueError, EOFError:  # The entry is absent or corrupt.
            features = self.extract(dataset.examples, indices, "Real features")["features"]
        with files.open_atomic(path) as file:
            np.save(file, features)
        return features


def load_extractor(value: str | Path) -> Extractor:
    """Load one of `catalog.BACKBONES`, or the user's SavedModel."""
    name = catalog.resolve_name("extractor", value, catalog.BACKBONES)
    if isinstance(name, Path):
        return _load_saved_model(name)
    runtime.enable_memory_growth()
    path = backbones.download_weights(name, "pass --extractor=none")
    backbone, (side, batch_size) = (
        backbones.load_backbone(name, path),
        _INPUT_SIDES_AND_BATCH_SIZES[name],
    )

    def compute_outputs(images: Any) -> dict[str, Any]:
        images = tf.image.resize(images, (side, side), antialias=max(images.shape[1:3]) > side)
        images = images[:, 1:-1, 1:-1] if name == "dinov2" else images  # A multiple of 14.
        outputs = backbone(tf.image.grayscale_to_rgb(images) if images.shape[3] == 1 else images)
        return {key: outputs[key] for key in ("features", "logits") if key in outputs}

    @functools.cache
    def trace_function(shape: tuple[int, ...]) -> Any:
        function = functools.partial(runtime.call_padded, compute_outputs)
        return tf.function(
            lambda images: function(images), [tf.TensorSpec((None, *shape))], autograph=False
        )

    repository, revision = catalog.BACKBONES[name]
    return Extractor(
        repository, revision, lambda x: trace_function(tuple(x.shape[1:]))(x), batch_size
    )


def _load_saved_model(directory: Path) -> Extractor:
    if not (directory / "saved_model.pb").is_file():
        raise ZooError(f"--extractor={directory} is not a SavedModel directory")
    model = runtime.read_saved_model(directory)
    signature = model.signatures.get("serving_default")
    specs = signature.structured_input_signature[1] if signature else {}
    if len(specs) != 1 or (spec := next(iter(specs.values()))).shape.rank != 4:
        raise ZooError(f"{directory} needs a serving_default signature with one input (N, H, W, C)")
    if "features" not in signature.structured_outputs and len(signature.structured_outputs) > 1:
        raise ZooError(f"{directory} has several outputs, so one must be named features")
    batch_size, height, width, channels = spec.shape

    def compute_outputs(images: Any, _model_reference: Any = model) -> dict[str, Any]:
        size = height or images.shape[1], width or images.shape[2]
        images = tf.image.resize(images, size, antialias=True)
        if channels not in (None, images.shape[3]):
            convert = tf.image.rgb_to_grayscale if channels == 1 else tf.image.grayscale_to_rgb
            images = convert(images)
        try:
            outputs = signature(**dict.fromkeys(specs, images))
        except (TypeError, ValueError, tf.errors.OpError) as error:
            cause = summarize_error(error)
            raise ZooError(f"{directory} fails on float32 {images.shape}: {cause}") from error
        if len(outputs) == 1:
            return {"features": next(iter(outputs.values()))}
        return {name: outputs[name] for name in ("features", "logits") if name in outputs}

    digest = hashlib.sha256(str(hash_files(directory)).encode()).hexdigest()
    return Extractor(directory.resolve().name, digest, compute_outputs, batch_size or 32)
