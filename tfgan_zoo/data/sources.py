"""Dispatching a data source to its loader."""

import os
from pathlib import Path
from typing import Any

from tfgan_zoo.config import catalog
from tfgan_zoo.data import array_files, arrays, directories
from tfgan_zoo.data.array_files import Arrays
from tfgan_zoo.data.dataset import Dataset, ResizeOptions, Split
from tfgan_zoo.data.mixtures import MIXTURES
from tfgan_zoo.errors import ZooError

BUNDLED_FILE = Path(__file__).parent / "bundled" / "fashion_mnist_10k.npz"
type Source = str | Path | Arrays


def resolve_source(value: Any) -> str | Arrays:
    """Resolve what a user gave: a name, a path, arrays or a `tf.data.Dataset`."""
    if isinstance(value, str | os.PathLike):
        return catalog.resolve_dataset(value if isinstance(value, str) else Path(value))
    return value if isinstance(value, Arrays) else array_files.read_python_data(value)


def load_dataset(
    source: Source, split: Split = "train", resize: ResizeOptions | None = None
) -> Dataset:
    """Load a resolved source. One without a test split gives its training data for both splits."""
    resize = resize or ResizeOptions()
    if isinstance(source, Arrays):
        return arrays.load_python_data(source, resize)
    if source in MIXTURES:
        return MIXTURES[str(source)].load_split(split)
    if str(source).startswith(catalog.TFDS_PREFIX):
        from tfgan_zoo.data.tfds import load_tfds

        return load_tfds(str(source).removeprefix(catalog.TFDS_PREFIX), split, resize)
    path = BUNDLED_FILE if source == catalog.BUNDLED_DATASET else Path(source)
    suffix = "/" if path.is_dir() else path.suffix.lower()
    if not path.exists():
        raise ZooError(f"the data set {path} does not exist")
    if suffix in (".npy", ".npz") or (path.is_dir() and array_files.list_idx_images(path)):
        return arrays.load_array_file(path, split, resize)
    if suffix in ("/", ".zip"):
        return directories.load_collection(path, split, resize)
    raise ZooError(f"{path} is not a directory, .zip, .npy or .npz; name the directory it is in")
