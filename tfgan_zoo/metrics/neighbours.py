"""Distances between all pairs of rows, a block at a time."""

from collections.abc import Iterator

import numpy as np

_VALUES_PER_BLOCK = 2**22


def iterate_squared_distances(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield slices of `a`, and their squared distances to every row of `b`."""
    # Close points far from the origin would cancel to noise in float32.
    dtype: type = np.float32 if a.shape[1] >= 64 else np.float64
    center: np.ndarray = b.mean(axis=0, dtype=np.float64).astype(dtype)
    b = b.astype(dtype) - center
    norms = np.square(b).sum(axis=1)
    block_size = max(64, _VALUES_PER_BLOCK // len(b))
    for start in range(0, len(a), block_size):
        rows = a[start : start + block_size].astype(dtype) - center
        block = (-2 * rows) @ b.T
        block += norms
        block += np.square(rows).sum(axis=1)[:, None]
        yield slice(start, start + len(rows)), np.maximum(block, 0, out=block)


def compute_squared_radii(rows: np.ndarray, k: int) -> np.ndarray:
    """Each row's squared distance to its k-th nearest other row."""
    blocks = iterate_squared_distances(rows, rows)
    return np.concatenate([np.partition(block, k)[:, k].copy() for _, block in blocks])
