"""The portable mapping from a seed to latents and labels, specified in docs/formats.md."""

import numpy as np

from tfgan_zoo.errors import ZooError

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _mix_state(state: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> 31)


def _generate_words(seed: int, start: int, count: int, word_count: int) -> np.ndarray:
    """Return the first `word_count` words of each sample's SplitMix64 stream."""
    if not 0 <= seed < 2**64:
        raise ZooError(f"seed must be between 0 and 2^64 - 1, not {seed}")
    indices = np.arange(start + 1, start + count + 1, dtype=np.uint64)
    streams = _mix_state(np.uint64(seed) + indices * _GAMMA)
    return _mix_state(streams[:, None] + np.arange(1, word_count + 1, dtype=np.uint64) * _GAMMA)


def generate_latents(seed: int, count: int, size: int, start: int = 0) -> np.ndarray:
    """Return standard-normal float32 latents for samples `start` to `start + count - 1`."""
    words = _generate_words(seed, start, count, size + 1)[:, 1:]
    radius = np.sqrt(-2 * np.log(((words >> 32) + 0.5) / 2**32))
    return (radius * np.cos(2 * np.pi * (words & 0xFFFFFFFF) / 2**32)).astype(np.float32)


def generate_labels(seed: int, count: int, class_count: int, start: int = 0) -> np.ndarray:
    """Return uniform int32 labels for the same samples."""
    words = _generate_words(seed, start, count, 1)[:, 0]
    return ((words >> 32) % np.uint64(class_count)).astype(np.int32)
