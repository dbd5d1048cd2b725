"""The translate command: read images, translate them and write the results."""

import io
import itertools
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from tfgan_zoo import previews
from tfgan_zoo.data import array_files, image_io
from tfgan_zoo.data.directories import open_collection
from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.parallel import map_parallel
from tfgan_zoo.progress import track_progress
from tfgan_zoo.serving.outputs import create_file, write_npy
from tfgan_zoo.serving.translator import Translator, to_uint8_images
from tfgan_zoo.storage import files

_WRITABLE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
_MAX_FULLY_COMPRESSED_PIXELS = 2**22


def translate_files(translator: Translator, input_path: Path, output: str) -> Path:
    path = Path(output).expanduser()
    suffix = "/" if output.endswith(("/", os.sep)) or path.is_dir() else path.suffix.lower()
    if suffix not in ("/", ".npy", *_WRITABLE_SUFFIXES):
        raise ZooError(f"--output={output} must end in /, .npy or {', '.join(_WRITABLE_SUFFIXES)}")
    source = input_path.resolve()
    if (
        path.resolve().is_relative_to(source)
        or (path.exists() and path.samefile(source))
        or (
            suffix == "/"
            and source.parent == path.resolve()
            and source.suffix.lower() in _WRITABLE_SUFFIXES
        )
    ):
        raise ZooError(f"--output={output} would overwrite or join --input={input_path}")
    names, images = _read_inputs(input_path)
    if suffix in _WRITABLE_SUFFIXES and len(names) > 1:
        raise ZooError(
            f"--input has {len(names):,} images, so --output must be a .npy or a directory"
        )
    results = iter(translator.translate_each(images))
    if len(names) > 1:
        results = (x for (x,) in track_progress(([x] for x in results), len(names), "Translating"))
    if suffix == "/":
        for name, content in map_parallel(
            lambda x: (x[0], _encode_image(*x)), zip(names, results, strict=True)
        ):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            if not create_file(path / name, content):
                raise ZooError(f"{path / name} exists with other content; use another --output")
        return path
    with files.open_atomic(path) as file:
        first = next(results)
        if suffix != ".npy":
            file.write(_encode_image(path.name, first))
            return path
        batches = itertools.chain([first], _require_shape(results, names[1:], first.shape))
        write_npy(file, batches, (len(names), *first.shape), np.uint8)
    return path


def _require_shape(
    images: Iterator[np.ndarray], names: list[str], shape: tuple[int, ...]
) -> Iterator[np.ndarray]:
    for name, image in zip(names, images, strict=True):
        if image.shape != shape:
            raise ZooError(
                f"{name} gives shape {image.shape}, not {shape}; use a directory as --output"
            )
        yield image


def _read_inputs(path: Path) -> tuple[list[str], Iterator[Any]]:
    """Return the output file names and the images, which are decoded lazily."""
    if path.suffix.lower() in (".npy", ".npz") and path.is_file():
        try:
            array = array_files.read_numpy_file(path, "train").examples
        except array_files.READ_ERRORS as error:
            raise ZooError(f"cannot read --input={path}: {summarize_error(error)}") from error
        is_single = array.ndim == 3 and array.shape[2] in (1, 3, 4)
        images = to_uint8_images(array[None] if is_single else array)
        return [f"{index:06d}.png" for index in range(len(images))], iter(images)
    if path.is_file() and path.suffix.lower() != ".zip":
        return [_get_output_name(path.name)], iter([image_io.read_image_file(path)])
    with open_collection(path) as collection:
        paths = [
            parts for parts in collection.paths if parts[-1].lower().endswith(image_io.SUFFIXES)
        ]
    if not paths:
        raise ZooError(f"--input={path} holds no image files")
    if escaping := [parts for parts in paths if ".." in parts or ":" in parts[0]]:
        raise ZooError(f"--input={path} has a member outside the archive: {'/'.join(escaping[0])}")

    def decode_images() -> Iterator[Image.Image]:
        with open_collection(path) as collection:
            for parts in paths:
                errors: dict[tuple[str, ...], str] = {}
                if (image := collection.read_image(parts, None, errors)) is None:
                    raise ZooError(f"{path.joinpath(*parts)} is unreadable: {errors[parts]}")
                yield image

    return [_get_output_name("/".join(parts)) for parts in paths], decode_images()


def _get_output_name(name: str) -> str:
    return name if PurePosixPath(name).suffix.lower() in _WRITABLE_SUFFIXES else f"{name}.png"


def _encode_image(name: str, pixels: np.ndarray) -> bytes:
    format_name = Image.registered_extensions()[PurePosixPath(name).suffix.lower()]
    if format_name == "JPEG" and pixels.shape[2] == 4:
        pixels = image_io.convert_channels(pixels[None], 3)[0]
    # Compressing a large PNG fully would take longer than translating it.
    level = 6 if pixels.shape[0] * pixels.shape[1] <= _MAX_FULLY_COMPRESSED_PIXELS else 1
    options = {
        "PNG": {"compress_level": level},
        "JPEG": {"quality": 95, "subsampling": 0},
        "WEBP": {"quality": 95},
    }
    previews.to_pillow(pixels).save(
        buffer := io.BytesIO(), format_name, **options.get(format_name, {})
    )
    return buffer.getvalue()
