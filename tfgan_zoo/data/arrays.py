"""Converting arrays to a data set: their layout, value range and labels."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tfgan_zoo import previews
from tfgan_zoo.config.settings import MIN_IMAGE_SIDE
from tfgan_zoo.data import array_files, cache
from tfgan_zoo.data.array_files import Arrays
from tfgan_zoo.data.dataset import (
    UNLABELED,
    Dataset,
    ResizeOptions,
    Split,
    compute_digest,
    index_classes,
)
from tfgan_zoo.data.image_io import infer_value_range, to_uint8
from tfgan_zoo.data.indices import iterate_blocks
from tfgan_zoo.data.ingest import get_default_size, ingest_images
from tfgan_zoo.errors import ZooError, summarize_error


def load_array_file(path: Path, split: Split, resize: ResizeOptions) -> Dataset:
    """Load a .npy or .npz file, or a directory of IDX files."""
    try:
        read = array_files.read_idx_directory if path.is_dir() else array_files.read_numpy_file
        arrays = read(path, split)
        if points := _convert_points(arrays):
            return points
        members = sorted(path.glob("*ubyte*")) if path.is_dir() else [path]
        stamp = " ".join(map(cache.get_file_stamp, members))
        key = path.resolve(), split
        return cache.load_cached(key, resize, stamp, lambda d: _convert_images(arrays, resize, d))
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from error
    except array_files.READ_ERRORS as error:
        cause = "it holds pickled objects" if "pickle" in str(error) else summarize_error(error)
        raise ZooError(f"{path} cannot be read as numeric arrays: {cause}") from error


def load_python_data(arrays: Arrays, resize: ResizeOptions) -> Dataset:
    """Convert in-memory arrays. They never enter the cache."""
    if points := _convert_points(arrays):
        return points
    decoded = _convert_images(arrays, resize, Path(tempfile.gettempdir()))
    images = np.concatenate(list(decoded.blocks))
    return Dataset(images, decoded.labels, decoded.class_names, compute_digest(images))


def _convert_points(arrays: Arrays) -> Dataset | None:
    examples = arrays.examples
    if examples.dtype.kind not in "buif" or examples.ndim not in (2, 3, 4) or not examples.size:
        raise ZooError(
            "expected numbers of shape (N, H, W), (N, H, W, C) or (N, d), "
            f"not {examples.dtype} {examples.shape}"
        )
    if examples.ndim != 2:
        return None
    if examples.dtype.kind != "f":
        raise ZooError(
            f"{examples.dtype} {examples.shape} could be flattened images or points; "
            "reshape images to (N, H, W), or save points as floats"
        )
    if max(map(abs, compute_extremes(examples))) > 1e18:
        raise ZooError("the data has values beyond 1e18, whose squares overflow float32")
    points = examples.astype(np.float32, copy=False)
    return Dataset(points, *_convert_labels(arrays), compute_digest(points))


def _convert_images(arrays: Arrays, resize: ResizeOptions, scratch: Path) -> cache.Decoded:
    images, labels = to_channels_last(arrays.examples), _convert_labels(arrays)
    value_range = infer_value_range(images.dtype, *compute_extremes(images))
    _, height, width, channels = images.shape
    size = resize.size or get_default_size([(height, width)], resize.max_native_side)
    resize = ResizeOptions(size, resize.channels or channels, resize.fit)
    if (*size, resize.channels) == images.shape[1:] and channels != 4:
        cache.require_disk_space(scratch, images.size)
        return cache.Decoded((to_uint8(x, value_range) for x in iterate_blocks(images)), *labels)
    blocks, _ = ingest_images(
        lambda index, _: previews.to_pillow(to_uint8(images[index], value_range)),
        *(len(images), resize, scratch),
    )
    return cache.Decoded(blocks, *labels)


def compute_extremes(array: np.ndarray) -> tuple[float, float]:
    bounds = np.array([(block.min(), block.max()) for block in iterate_blocks(array)], float)
    if not np.isfinite(bounds).all():
        raise ZooError("the data has values that are not finite (NaN or infinity)")
    return bounds.min(), bounds.max()


def to_channels_last(images: np.ndarray) -> np.ndarray:
    if images.ndim == 3:
        if images.shape[2] < MIN_IMAGE_SIDE:
            raise ZooError(
                f"shape {images.shape} could be one colour image or many narrow ones; "
                "save images as (N, H, W, C)"
            )
        return images[..., None]
    if images.shape[3] in (1, 3, 4):
        return images
    if images.shape[1] in (1, 3, 4):
        return images.transpose(0, 2, 3, 1)
    raise ZooError(f"shape {images.shape} has no axis of 1, 3 or 4 channels")


def _to_strings(values: Any) -> list[str]:
    values = np.ravel(values).tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def _convert_labels(arrays: Arrays) -> tuple[np.ndarray, tuple[str, ...]]:
    labels, count = arrays.labels, len(arrays.examples)
    if labels is None:
        return np.full(count, UNLABELED, np.int32), ()
    if labels.shape[:1] != (count,):
        raise ZooError(f"the data has {count:,} examples, but labels of shape {labels.shape}")
    labels = labels.reshape(count, -1)
    if labels.shape[1] > 1:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise ZooError(f"labels of shape {labels.shape} are neither classes nor one-hot")
        labels = labels.argmax(axis=1)
    labels = labels.ravel()
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise ZooError("the labels are not whole numbers")
        labels = labels.astype(np.int64)
    if not (class_names := tuple(_to_strings(arrays.class_names))):
        return index_classes(_to_strings(labels))
    if not np.isin(labels, range(len(class_names))).all():
        raise ZooError(f"the labels are not indices into the {len(class_names)} class_names")
    return labels.astype(np.int32), class_names
