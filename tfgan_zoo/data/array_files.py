"""Reading arrays from .npy, .npz and IDX files, and from `tf.data`."""

import dataclasses
import gzip
import hashlib
import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from tfgan_zoo.data.dataset import Split
from tfgan_zoo.errors import ZooError

MAX_UNPACKED_BYTES = 2**34
READ_ERRORS = (ValueError, EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error)
_KEYS = {
    "train": [("images", "labels"), ("x_train", "y_train"), ("points", "labels")],
    "test": [("x_test", "y_test")],
}


@dataclasses.dataclass(frozen=True)
class Arrays:
    """Examples and labels, before validation and conversion."""

    examples: np.ndarray
    labels: np.ndarray | None = None
    class_names: Any = ()


def read_numpy_file(path: Path, split: Split) -> Arrays:
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(stored, np.ndarray):
        return Arrays(stored)
    with stored:
        if sum(member.file_size for member in stored.zip.infolist()) > MAX_UNPACKED_BYTES:
            raise ZooError("it unpacks to more than the limit of 16 GiB; use a .npy or a directory")
        keys = {key.lower(): key for key in stored.files}
        class_names = stored[keys["class_names"]] if "class_names" in keys else ()
        for examples_key, labels_key in _KEYS[split] + _KEYS["train"]:
            if examples_key in keys:
                labels = stored[keys[labels_key]] if labels_key in keys else None
                return Arrays(stored[keys[examples_key]], labels, class_names)
        if len(keys) == 1 and "x_test" not in keys:
            return Arrays(stored[stored.files[0]])
        raise ZooError(f"it needs an array named images or x_train, and has {stored.files}")


def list_idx_images(directory: Path) -> list[Path]:
    """Return the IDX image files, such as train-images-idx3-ubyte.gz."""
    paths = sorted(directory.glob("[!.]*images[-.]idx3-ubyte*"))
    return [path for path in paths if path.is_file() and path.name.endswith(("ubyte", ".gz"))]


def read_idx_directory(directory: Path, split: Split) -> Arrays:
    paths = {path.name.removesuffix(".gz"): path for path in list_idx_images(directory)}
    test = [path for name, path in paths.items() if re.search("t10k|test", name)]
    candidates = test if split == "test" and test else sorted(set(paths.values()) - set(test))
    if len(candidates) != 1:
        names = ", ".join(path.name for path in candidates or test)
        raise ZooError(f"it needs exactly one IDX file of {split} images, and has {names}")
    prefix = candidates[0].name.rpartition("images")[0]
    labels = [p for p in directory.glob("*labels[-.]idx1-ubyte*") if p.name.startswith(prefix)]
    return Arrays(_read_idx(candidates[0]), _read_idx(min(labels)) if labels else None)


def _read_idx(path: Path) -> np.ndarray:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        header = file.read(4)
        if len(header) < 4 or header[:3] != b"\0\0\x08":
            raise ZooError(f"{path.name} is not an IDX file of bytes")
        shape = np.frombuffer(file.read(4 * header[3]), ">u4").tolist()
        if (size := math.prod(shape)) > MAX_UNPACKED_BYTES:
            raise ZooError(f"{path.name} unpacks to more than the limit of 16 GiB")
        if len(values := file.read(size)) < size:
            raise ZooError(f"{path.name} is truncated")
    return np.frombuffer(values, np.uint8).reshape(shape)


def read_python_data(data: Any) -> Arrays:
    """Read an array, a tuple (examples, labels), or a finite `tf.data.Dataset` of either."""
    if not hasattr(data, "element_spec"):
        return Arrays(*map(np.asarray, data if isinstance(data, tuple) else (data,)))
    class_names = getattr(data, "class_names", None) or ()

    def select_fields(*element: Any) -> tuple[Any, ...]:
        if isinstance(element[0], dict):
            return tuple(element[0][key] for key in ("image", "label") if key in element[0])
        return element[:2]

    data = data.map(select_fields)
    if data.cardinality() == -1:
        raise ZooError("the tf.data.Dataset is infinite; remove its repeat()")
    if not data.element_spec:
        raise ZooError("the tf.data.Dataset's dictionaries need the key 'image'")
    batches: list[tuple[np.ndarray, ...]] = []
    byte_count = 0
    for element in data.as_numpy_iterator():
        if not batches:
            is_batched = _is_batch(element[0], data.element_spec[0].shape)
        batches.append(element if is_batched else tuple(np.asarray(x)[None] for x in element))
        if (byte_count := byte_count + element[0].nbytes) > MAX_UNPACKED_BYTES:
            raise ZooError("the tf.data.Dataset exceeds the limit of 16 GiB; use a directory")
    if len(shapes := {batch[0].shape[1:] for batch in batches}) != 1:
        raise ZooError(f"the tf.data.Dataset needs examples of one shape, not {sorted(shapes)[:3]}")
    examples, *labels = map(np.concatenate, zip(*batches, strict=True))
    # A pipeline may shuffle, and resuming needs the same order each time.
    order = np.argsort([hashlib.sha256(example.tobytes()).hexdigest() for example in examples])
    return Arrays(examples[order], labels[0][order] if labels else None, class_names)


def _is_batch(array: np.ndarray, static_shape: Any) -> bool:
    if array.ndim != 2:
        return array.ndim == 4 or (array.ndim == 3 and array.shape[2] not in (1, 3, 4))
    if array.dtype.kind == "f" and array.shape[1] > 3 and static_shape[0] is not None:
        raise ZooError(
            f"elements of shape {array.shape} could be grey images or batches of points; "
            "add a channel axis to images, or unbatch() points"
        )
    return array.dtype.kind == "f"
