"""Selecting examples by index: blocks, subsamples, the validation split and the training order."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from tfgan_zoo.data.dataset import Dataset

_VALUES_PER_BLOCK = 2**22


def iterate_blocks(examples: np.ndarray, indices: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Yield `examples[indices]`, or all examples, in blocks of bounded size."""
    block_size = max(1, _VALUES_PER_BLOCK // examples[0].size)
    for start in range(0, len(examples if indices is None else indices), block_size):
        block = slice(start, start + block_size)
        yield examples[block if indices is None else indices[block]]


def subsample_indices(total: int, count: int) -> np.ndarray:
    """Return up to `count` sorted random indices. A prefix would be biased in sorted data."""
    return np.sort(np.random.default_rng(0).permutation(total)[:count])


@dataclasses.dataclass(frozen=True)
class SplitIndices:
    training: np.ndarray
    held_out: np.ndarray


def split_indices(dataset: Dataset, held_out_count: int) -> SplitIndices:
    """Split independently of the run's seed. Each class keeps at least one training example."""
    order = np.random.default_rng(0).permutation(len(dataset))
    first_of_class = np.unique(dataset.labels[order], return_index=True)[1]
    if len(order) - len(first_of_class) >= held_out_count:
        order = np.delete(order, first_of_class)
    held_out = np.sort(order[:held_out_count])
    return SplitIndices(np.delete(np.arange(len(dataset)), held_out), held_out)


class ShuffledIndexSampler:
    """An endless sequence of `indices`, reshuffled each epoch, with random access."""

    def __init__(self, indices: np.ndarray, seed: int) -> None:
        self._indices, self._seed = indices, seed
        self._epoch, self._permutation = -1, indices

    def get_indices(self, start: int, count: int) -> np.ndarray:
        """Return the entries at positions `start` to `start + count - 1`."""
        pieces = []
        while count:
            epoch, offset = divmod(start, len(self._indices))
            if epoch != self._epoch:
                rng = np.random.default_rng([self._seed, epoch])
                self._epoch, self._permutation = epoch, rng.permutation(self._indices)
            pieces.append(self._permutation[offset : offset + count])
            start, count = start + len(pieces[-1]), count - len(pieces[-1])
        return np.concatenate(pieces)
