"""Data specs: everything that differs between images and points."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from tfgan_zoo import previews
from tfgan_zoo.errors import ZooError


@dataclasses.dataclass(frozen=True)
class DataSpec(abc.ABC):
    shape: tuple[int, ...]
    """The shape of one example."""

    name: ClassVar[str]
    """The name of an exported generator's output."""
    dtype: ClassVar[type]
    output_range: ClassVar[tuple[int, int] | None]
    preview_count: ClassVar[int]
    output_suffixes: ClassVar[tuple[str, ...]]
    metrics: ClassVar[tuple[str, ...]]

    @property
    def value_count(self) -> int:
        return math.prod(self.shape)

    @abc.abstractmethod
    def describe(self) -> str: ...

    @abc.abstractmethod
    def render_preview(
        self, samples: np.ndarray, real: np.ndarray | None = None, column_count: int | None = None
    ) -> Image.Image: ...

    @abc.abstractmethod
    def to_output_range(self, outputs: Any) -> Any:
        """Convert a Keras generator's output tensor to an exported generator's."""

    @abc.abstractmethod
    def to_output_dtype(self, outputs: np.ndarray) -> np.ndarray:
        """Convert an exported generator's float32 output to `dtype`."""

    @abc.abstractmethod
    def compute_errors(self, actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return the absolute errors between two exported outputs, relative to their range."""


class ImageSpec(DataSpec):
    """uint8 (H, W, C) in data sets, [-1, 1] inside networks, and [0, 1] in exports."""

    name, dtype, output_range, preview_count = "images", np.uint8, (0, 1), 64
    output_suffixes = ".png", ".gif", ".mp4", ".npy", ".npz", "/"
    metrics = "features", "sliced_wasserstein", "parzen", "memorisation"

    @property
    def size(self) -> tuple[int, int]:
        return self.shape[0], self.shape[1]

    @property
    def channels(self) -> int:
        return self.shape[2]

    def describe(self) -> str:
        mode = {1: "grey", 3: "RGB", 4: "RGBA"}.get(self.channels, f"{self.channels}-channel")
        return f"{self.shape[0]}x{self.shape[1]} {mode} images"

    def render_preview(
        self, samples: np.ndarray, real: np.ndarray | None = None, column_count: int | None = None
    ) -> Image.Image:
        return previews.render_grid(samples, column_count)

    def to_output_range(self, outputs: Any) -> Any:
        from keras import ops

        return ops.clip(outputs * 0.5 + 0.5, 0, 1)

    def to_output_dtype(self, outputs: np.ndarray) -> np.ndarray:
        return np.rint(outputs * 255).clip(0, 255).astype(np.uint8)

    def compute_errors(self, actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
        pair = np.array([actual, expected], np.float64)
        if self.channels == 4:  # A colour's error is visible in proportion to its alpha.
            pair[..., :3] *= pair[..., 3:]
        return np.abs(pair[0] - pair[1])


class PointSpec(DataSpec):
    """float32 (d,) in the data's own units."""

    name, dtype, output_range, preview_count = "points", np.float32, None, 2500
    output_suffixes = ".png", ".npy", ".npz"
    metrics = "features", "sliced_wasserstein", "modes"

    def describe(self) -> str:
        return f"{self.shape[0]}-dimensional points"

    def render_preview(
        self, samples: np.ndarray, real: np.ndarray | None = None, column_count: int | None = None
    ) -> Image.Image:
        return previews.render_scatter(samples, real)

    def to_output_range(self, outputs: Any) -> Any:
        return outputs

    def to_output_dtype(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def compute_errors(self, actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
        # The second term keeps the scale above float32's resolution.
        scale = np.ptp(expected, axis=0) + 1e-3 * np.abs(expected).max(axis=0) + 1e-30
        return np.abs(actual.astype(np.float64) - expected) / scale


def create_data_spec(shape: Sequence[int]) -> DataSpec:
    """Return the spec of examples of `shape`. No other code interprets an example's rank."""
    if len(shape) not in (1, 3):
        raise ZooError(f"an example must have shape (H, W, C) or (d,), not {tuple(shape)}")
    return (ImageSpec if len(shape) == 3 else PointSpec)(tuple(shape))
