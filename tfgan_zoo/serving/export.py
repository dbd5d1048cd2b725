"""Writing an export, and verifying each file against its source before it is committed."""

import dataclasses
import functools
import logging
import math
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfgan_zoo.config import catalog
from tfgan_zoo.config.catalog import DEFAULT_FORMATS, FORMAT_FILES, INVERSE_DIRECTORY
from tfgan_zoo.errors import ZooError
from tfgan_zoo.runtime import MIN_BATCH_SIZE
from tfgan_zoo.serving import exploring, tflite
from tfgan_zoo.serving.sampler import Sampler
from tfgan_zoo.serving.servable import Servable, is_gpu_delegate_compatible
from tfgan_zoo.serving.web import write_page
from tfgan_zoo.storage import export_directory, files
from tfgan_zoo.storage.metadata import (
    METADATA_FILE,
    SAVED_MODEL_METADATA_FILE,
    ModelMetadata,
    build_generator_metadata,
    validate_formats,
)
from tfgan_zoo.storage.run_directory import find_run

MAX_FLOAT_ERROR = 0.5 / 255
MIN_PSNR = {"tflite_float16": 40, "tflite_int8": 35}
_VERIFIED_VALUES = 2**18
_VERIFICATION_DEVICE = "/CPU:0"  # A GPU's TF32 arithmetic is too coarse for `MAX_FLOAT_ERROR`.
_log = logging.getLogger(__name__)


def export_generator(
    generator: Any,
    folder: str | Path,
    latent_size: int,
    class_names: Sequence[str] = (),
    formats: Sequence[str] = DEFAULT_FORMATS,
) -> ModelMetadata:
    """Export a float32 Keras generator of points, or of images in [-1, 1]."""
    directory = Path(folder).expanduser()
    validate_output_directory(directory)
    return export_servable(wrap_generator(generator, latent_size, class_names), directory, formats)


def wrap_generator(generator: Any, latent_size: int, class_names: Sequence[str]) -> Servable:
    latents, labels = tf.zeros((MIN_BATCH_SIZE, latent_size)), tf.zeros(MIN_BATCH_SIZE, tf.int32)
    shape = tuple(generator([latents, labels] if len(class_names) else latents).shape[1:])
    return Servable.from_keras(generator, build_generator_metadata(latent_size, shape, class_names))


def validate_output_directory(directory: Path, model: str | Path | None = None) -> None:
    """Refuse a run's own directories, where an export would shadow or replace the run's."""
    if find_run(directory):
        raise ZooError(f"--output={directory} is a run; use another directory")
    parent = find_run(directory.resolve().parent)
    if parent and directory.resolve() == parent[0].export:
        source = catalog.resolve_model(model).resolve() if model else None
        if source not in (parent[0].root, parent[0].export, parent[0].export / "saved_model"):
            raise ZooError(f"--output={directory} holds the export of another run's generator")


def export_servable(
    servable: Servable,
    directory: Path,
    formats: Sequence[str] = DEFAULT_FORMATS,
    optional: Collection[str] = (),
    offline: bool = False,
) -> ModelMetadata:
    """Replace the export in `directory`. An `optional` format is omitted if it fails to verify."""
    validate_formats(formats)
    metadata = dataclasses.replace(servable.metadata, files={})
    if metadata.training.get("reveals_training_data"):
        raise ZooError(
            f"the generator copies its training data ({metadata.training['data']['summary']}), so "
            "it was not exported; train on more images or for less time, or resume the run with "
            "--allow_copies"
        )
    if any(directory.glob(f"[0-9]*/{SAVED_MODEL_METADATA_FILE}")):
        raise ZooError(f"--output={directory} holds numbered versions; add --versioned")
    servable = dataclasses.replace(servable, metadata=metadata)
    source = servable.create_sampler(_VERIFICATION_DEVICE)
    inputs = source.make_inputs(
        int(np.clip(_VERIFIED_VALUES // metadata.spec.value_count, 8, 256)), 0
    )
    if not np.isfinite(expected := source.runtime(**inputs)).all():
        raise ZooError("the generator returns values that are not finite, so it was not exported")
    if metadata.latent_size and not metadata.directions:
        metadata = dataclasses.replace(metadata, directions=exploring.compute_directions(source))
        servable = dataclasses.replace(servable, metadata=metadata)
    results, convert = {}, functools.cache(servable.convert_to_tflite)
    with export_directory.stage_export(directory, formats) as (staging, all_formats):
        for name in all_formats:
            path = staging / FORMAT_FILES[name]
            if name == "web":
                write_page(path, metadata, offline, directory / path.name)
            sampler, result = _write_format(servable, name, path, convert)
            result |= verify_sampler(sampler, inputs, expected)
            if not (error := _get_verification_error(name, result)):
                results[path.name] = result
            elif name in optional or (name not in formats and path.is_file()):
                _log.warning("%s is omitted: %s.", path.name, error)
                path.unlink()
            else:
                raise ZooError(f"{path.name} failed verification, so nothing was exported: {error}")
        metadata = dataclasses.replace(metadata, files=results)
        (staging / METADATA_FILE).write_bytes(metadata.encode())
        if servable.inverse:
            export_servable(
                servable.inverse, directory / INVERSE_DIRECTORY, formats, optional, offline
            )
    return metadata


def export_version(servable: Servable, directory: Path) -> ModelMetadata:
    """Add the SavedModel as the next version in TensorFlow Serving's layout."""
    if (directory / METADATA_FILE).exists():
        raise ZooError(f"--output={directory} holds an export without versions; use another one")
    directory.mkdir(parents=True, exist_ok=True)
    with (
        files.lock_file(directory / export_directory.LOCK_FILE),
        tempfile.TemporaryDirectory(prefix=".tfgan-", dir=directory) as staging,
    ):
        servable = dataclasses.replace(servable, inverse=None)
        metadata = export_servable(servable, Path(staging), ["saved_model"])
        version, path = (
            str(export_directory.get_latest_version(directory) + 1),
            Path(staging, "saved_model"),
        )
        metadata = dataclasses.replace(metadata, files={version: metadata.files[path.name]})
        (path / SAVED_MODEL_METADATA_FILE).write_bytes(metadata.encode())
        path.rename(
            directory / version
        )  # A server that polls the directory never sees a partial one.
    return metadata


def _write_format(
    servable: Servable, name: str, path: Path, convert: Callable[[str], bytes]
) -> tuple[Sampler, dict[str, Any]]:
    """Write one format, and return it reloaded from disk, with its properties."""
    properties: dict[str, Any] = {}
    if name == "saved_model":
        servable.save(path)
        with tf.device(_VERIFICATION_DEVICE):
            sampler = Servable.load(path).create_sampler(_VERIFICATION_DEVICE)
    else:
        file = path / FORMAT_FILES["tflite"] if name == "web" else path
        file.write_bytes(content := convert("tflite" if name == "web" else name))
        properties["min_runtime_version"] = tflite.read_min_runtime_version(content)
        if name in ("tflite", "tflite_float16"):
            properties["gpu_delegate_compatible"] = is_gpu_delegate_compatible(content)
        tflite.attach_metadata(
            file, dataclasses.replace(servable.metadata, files={file.name: properties})
        )
        sampler = tflite.load_tflite(file)
    if path.is_dir():
        properties["sha256"] = export_directory.hash_files(path)
    size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
    return sampler, {"bytes": size} | properties


def verify_sampler(
    sampler: Sampler, inputs: dict[str, Any], expected: np.ndarray
) -> dict[str, Any]:
    sampler.runtime(**inputs)  # The first call prepares kernels.
    start_time = time.perf_counter()
    actual = sampler.runtime(**inputs)
    seconds, errors = (
        time.perf_counter() - start_time,
        sampler.metadata.spec.compute_errors(actual, expected),
    )
    return {
        "largest_error": float(errors.max()),
        "psnr": round(-10 * math.log10(np.square(errors).mean() + 1e-15), 1),
        "milliseconds_per_sample": round(1e3 * seconds / len(actual), 4),
    }


def _get_verification_error(name: str, result: dict[str, Any]) -> str | None:
    if name in MIN_PSNR:
        if not result["psnr"] >= MIN_PSNR[name]:
            return f"its PSNR is {result['psnr']} dB, and the minimum is {MIN_PSNR[name]} dB"
    elif not result["largest_error"] <= MAX_FLOAT_ERROR:
        return f"its largest error is {255 * result['largest_error']:.2f} grey levels"
    return None
