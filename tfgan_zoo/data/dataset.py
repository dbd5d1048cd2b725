"""The representation that every data source is converted to."""

import dataclasses
import hashlib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tfgan_zoo.specs import DataSpec, create_data_spec

type Split = Literal["train", "test"]
UNLABELED = -1
DEFAULT_SIDE = 128


@dataclasses.dataclass(frozen=True)
class ResizeOptions:
    """How images are converted to one shape. The data determines a field that is None."""

    size: tuple[int, int] | None = None
    channels: int | None = None
    fit: str = "crop"
    max_native_side: int = 256
    """Without a `size`, larger images are reduced."""


@dataclasses.dataclass(frozen=True)
class Dataset:
    examples: np.ndarray
    """uint8 images (N, H, W, C) or float32 points (N, d), possibly memory-mapped."""
    labels: np.ndarray
    """int32 indices into `class_names`, or UNLABELED."""
    class_names: tuple[str, ...]
    digest: str
    """A hash of `examples`."""
    inputs: Dataset | None = None
    """The images that a translator maps to `examples`."""

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def spec(self) -> DataSpec:
        return create_data_spec(self.examples.shape[1:])

    def describe(self) -> str:
        classes = f" in {len(self.class_names)} classes" if self.class_names else ""
        inputs = f", and as inputs {self.inputs.describe()}" if self.inputs else ""
        return f"{len(self):,} {self.spec.describe()}{classes}{inputs}"

    def get_batch(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        return {"real": np.asarray(self.examples[indices]), "labels": self.labels[indices]}

    def compute_identity(self, conditional: bool) -> dict[str, Any]:
        """Return values that are equal for data sets that train identically."""
        return {
            "summary": f"{len(self):,} {self.spec.describe()}",
            "values": self.digest,
            "class_names": list(self.class_names) if conditional else [],
            "labels": compute_digest(self.labels) if conditional else None,
        } | ({"inputs": self.inputs.digest} if self.inputs else {})


def compute_digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:16]


def index_classes(names: Sequence[str | None]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return labels and class names, in natural order ("2" before "10").

    Names are normalised to NFC, because macOS stores accents decomposed.
    """

    def get_sort_key(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    normalized = {n: unicodedata.normalize("NFC", n) for n in set(names) if n is not None}
    classes = tuple(sorted(set(normalized.values()), key=get_sort_key))
    indices = {name: index for index, name in enumerate(classes)}
    labels = [UNLABELED if name is None else indices[normalized[name]] for name in names]
    return np.array(labels, np.int32), classes
