"""Decoded data sets on disk, memory-mapped, and rebuilt when their source changes."""

import contextlib
import dataclasses
import hashlib
import itertools
import logging
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from tfgan_zoo.data.dataset import DEFAULT_SIDE, Dataset, ResizeOptions
from tfgan_zoo.errors import ZooError
from tfgan_zoo.storage import files, migrations

_MAX_LOGGED_WARNINGS = 20
_CACHE_MISS = OSError, ValueError  # An entry that is absent, stale or corrupt.
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Decoded:
    blocks: Iterable[np.ndarray]
    """Blocks of uint8 images (n, H, W, C)."""
    labels: np.ndarray
    class_names: tuple[str, ...]
    warnings: list[str] = dataclasses.field(default_factory=list)
    """Logged each time the data set is opened."""


def load_cached(
    key: tuple[object, ...], resize: ResizeOptions, stamp: str, decode: Callable[[Path], Decoded]
) -> Dataset:
    """Open the entry for `key`. If its `stamp` differs, call `decode` with a scratch directory."""
    directory, stamp = _get_entry_directory(key, resize), f"{migrations.VERSIONS['cache']} {stamp}"
    # Resuming and evaluation request explicitly the shape that was first inferred from the data.
    sides = {resize.max_native_side, *([DEFAULT_SIDE] if resize.size else [])}
    for size, channels, side in itertools.product(
        {None, resize.size}, {None, resize.channels}, sides
    ):
        other = _get_entry_directory(key, ResizeOptions(size, channels, resize.fit, side))
        if other != directory and other.exists():
            with files.lock_file(other / "lock"), contextlib.suppress(*_CACHE_MISS):
                return _open_entry(other, resize, stamp)
    directory.mkdir(exist_ok=True)
    with files.lock_file(directory / "lock"):
        with contextlib.suppress(*_CACHE_MISS):
            return _open_entry(directory, resize, stamp)
        (directory / "index.json").unlink(missing_ok=True)
        files.remove_temporary_files(directory)
        _write_entry(directory, stamp, decode(directory))
        return _open_entry(directory, resize, stamp)


def require_disk_space(directory: Path, byte_count: int) -> None:
    if byte_count > (free := shutil.disk_usage(directory).free):
        raise ZooError(
            f"decoding needs {byte_count / 1e9:,.1f} GB in {directory}, which has "
            f"{free / 1e9:,.1f} GB free; lower --image_size or point TFGAN_ZOO_CACHE elsewhere"
        )


def get_file_stamp(path: Path | os.DirEntry[str]) -> str:
    """Return a string that changes with the file, even if its modification time is restored."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _get_entry_directory(key: tuple[object, ...], resize: ResizeOptions) -> Path:
    digest = hashlib.sha256(ascii((*key, resize)).encode()).hexdigest()
    return files.get_cache_directory("datasets") / digest


def _write_entry(directory: Path, stamp: str, decoded: Decoded) -> None:
    digest = hashlib.sha256()
    with files.open_atomic(directory / "pixels") as file:
        for block in decoded.blocks:
            pixels = np.ascontiguousarray(block).data
            file.write(pixels)
            digest.update(pixels)
    files.write_atomic(directory / "labels", decoded.labels.astype(np.int32).tobytes())
    index = {
        "stamp": stamp,
        "shape": (len(decoded.labels), *block.shape[1:]),
        "digest": digest.hexdigest()[:16],
        "class_names": decoded.class_names,
        "warnings": decoded.warnings,
    }
    files.write_atomic(directory / "index.json", files.encode_record("cache", index))


def _open_entry(directory: Path, resize: ResizeOptions, stamp: str) -> Dataset:
    path = directory / "index.json"
    index = files.decode_record("cache", path.read_bytes(), path)
    _, height, width, channels = index["shape"]
    has_shape = resize.size in (None, (height, width)) and resize.channels in (None, channels)
    if index["stamp"] != stamp or not has_shape:
        raise ValueError("the cache entry is stale or has another shape")
    examples = np.memmap(directory / "pixels", np.uint8, "r", shape=tuple(index["shape"]))
    labels = np.fromfile(directory / "labels", np.int32).reshape(len(examples))
    for warning in index["warnings"][:_MAX_LOGGED_WARNINGS]:
        _log.warning("%s", warning)
    if (remaining := len(index["warnings"]) - _MAX_LOGGED_WARNINGS) > 0:
        _log.warning("Skipped %d more files, all listed in %s", remaining, path)
    return Dataset(examples, labels, tuple(index["class_names"]), index["digest"])
