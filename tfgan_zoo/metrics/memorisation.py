"""Testing whether samples are closer to training images than unseen real images are."""

import dataclasses

import numpy as np
from PIL import Image

from tfgan_zoo import previews
from tfgan_zoo.data.indices import iterate_blocks, subsample_indices
from tfgan_zoo.metrics import pixels
from tfgan_zoo.metrics.neighbours import iterate_squared_distances

EXPECTED_NEAR_FRACTION = 0.05
_MAX_NEAR_FRACTION, _MAX_EXCESS_COPY_FRACTION, _MAX_REVEALING_FRACTION = 0.15, 0.01, 0.03
_MAX_SIDE, _MAX_ANONYMOUS_SIDE = 48, 16
_NEIGHBOUR_COUNT, _DUPLICATE_GAP_RATIO, _DUPLICATE_DISTANCE_RATIO = 16, 3.0, 0.1
_MIN_DISTANCE, _REVEALING_ERROR_RATIO = 0.25, 0.35
_PAIR_COUNT, _PAIRS_PER_ROW = 16, 4


@dataclasses.dataclass(frozen=True)
class Memorisation:
    sample_count: int
    near_count: int
    """Samples that are closer to a training image than 95% of unseen images are."""
    copy_count: int
    """Samples within half that distance."""
    passes: bool
    has_excess_copies: bool
    """Whether over 1% more of the samples than of unseen images are copies."""
    reveals_training_data: bool
    """Whether over 3% of the samples are copies that show a training image's content."""
    closest_pairs: np.ndarray
    """Alternating samples and their nearest training images."""

    def get_metrics(self) -> dict[str, float | bool | None]:
        return {
            "memorisation_near": self.near_count / self.sample_count,
            "memorisation_copies": self.copy_count / self.sample_count,
            "memorisation_passes": self.passes,
        }

    def describe(self) -> str:
        return (
            f"{self.near_count:,} of {self.sample_count:,} samples "
            f"({self.near_count / self.sample_count:.1%}) are nearer to a training image than "
            f"{1 - EXPECTED_NEAR_FRACTION:.0%} of unseen images are, where "
            f"{EXPECTED_NEAR_FRACTION:.0%} is expected, and {self.copy_count:,} are within half "
            "that distance."
        )

    def render_pairs(self) -> Image.Image:
        return previews.render_grid(self.closest_pairs, 2 * _PAIRS_PER_ROW)


class MemorisationTest:
    """Compares uint8 samples with `images[indices]` in downsampled pixels, also mirrored.

    The reference is the distance of `unseen` images, or else of training images, to their nearest
    training image that is not a duplicate or near-duplicate of them.
    """

    def __init__(
        self, images: np.ndarray, indices: np.ndarray, unseen: np.ndarray | None, count: int
    ) -> None:
        self._images, self._indices = images, indices
        if unseen is None:
            unseen = images[indices[subsample_indices(len(indices), count)]]
        self._reference_vectors = _to_vectors(unseen)
        self._reference_distances: np.ndarray | None = None

    def check_samples(self, samples: np.ndarray) -> Memorisation:
        distances, nearest = self._search(samples)
        reference = self._reference_distances
        assert reference is not None
        # If all training images are one image, any sample is either that image or wrong.
        limit = np.quantile(reference, EXPECTED_NEAR_FRACTION) if len(reference) else np.inf
        is_copy, near_count = distances < limit / 2, int((distances < limit).sum())
        expected_copies = (reference < limit / 2).sum() / max(len(reference), 1)
        has_copies = bool(is_copy.mean() > expected_copies + _MAX_EXCESS_COPY_FRACTION)
        passes = near_count <= _MAX_NEAR_FRACTION * len(samples) and not has_copies
        # A copy of a flat or tiny image has no content to reveal.
        contrasts = _downsample(self._images[nearest]).std(axis=(1, 2)).mean(axis=1)
        is_revealing = is_copy & (distances < _REVEALING_ERROR_RATIO * contrasts)
        reveals = is_revealing.mean() > expected_copies + _MAX_REVEALING_FRACTION
        reveals &= min(samples.shape[1:3]) > _MAX_ANONYMOUS_SIDE
        order = np.argsort(distances, kind="stable")
        closest = order[np.sort(np.unique(nearest[order], return_index=True)[1])[:_PAIR_COUNT]]
        pairs = np.stack([samples[closest], self._images[nearest[closest]]], axis=1)
        counts = len(samples), near_count, int(is_copy.sum())
        return Memorisation(
            *counts, passes, has_copies, bool(reveals), pairs.reshape(-1, *samples.shape[1:])
        )

    def _search(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's RMS distance to its nearest training image, and that one's index.

        The first call also computes the reference distances, in the same pass over the images.
        """
        vectors, reference = _to_vectors(samples), self._reference_vectors
        size = vectors.shape[1]
        floor = max(_MIN_DISTANCE**2, _DUPLICATE_DISTANCE_RATIO**2 * 2 * reference.var(0).mean())
        minimums, nearest = np.full(len(vectors), np.inf), np.zeros(len(vectors), int)
        neighbours, start = np.full((len(reference), _NEIGHBOUR_COUNT), np.inf, np.float32), 0
        for block in iterate_blocks(self._images, self._indices):
            candidates = _to_vectors(np.concatenate([block, block[:, :, ::-1]]))
            for rows, distances in iterate_squared_distances(vectors, candidates):
                block_indices = self._indices[start + distances.argmin(axis=1) % len(block)]
                is_closer = distances.min(axis=1) < minimums[rows]
                nearest[rows] = np.where(is_closer, block_indices, nearest[rows])
                minimums[rows] = np.minimum(distances.min(axis=1), minimums[rows])
            if self._reference_distances is None:
                for rows, distances in iterate_squared_distances(reference, candidates):
                    distances = np.minimum(*np.split(distances, 2, axis=1))
                    distances[distances < floor * size] = np.inf
                    merged = np.partition(
                        np.hstack([neighbours[rows], distances]), _NEIGHBOUR_COUNT - 1
                    )
                    neighbours[rows] = merged[:, :_NEIGHBOUR_COUNT]
            start += len(block)
        if self._reference_distances is None:
            self._reference_distances = _skip_duplicates(np.sqrt(np.sort(neighbours) / size))
        return np.sqrt(minimums / size), nearest


def _skip_duplicates(distances: np.ndarray) -> np.ndarray:
    """From each row of ascending distances, select the first one after the last large gap."""
    has_gap = (distances[:, 1:] > _DUPLICATE_GAP_RATIO * distances[:, :-1]) & np.isfinite(
        distances[:, 1:]
    )
    columns = (has_gap * np.arange(1, distances.shape[1])).max(axis=1)
    selected = distances[np.arange(len(distances)), columns]
    return selected[np.isfinite(selected)]


def _downsample(images: np.ndarray) -> np.ndarray:
    values = pixels.composite_on_white(images)
    while max(values.shape[1:3]) > _MAX_SIDE and min(values.shape[1:3]) > 1:
        values = pixels.downsample_2x(values)
    return values


def _to_vectors(images: np.ndarray) -> np.ndarray:
    return np.concatenate([_downsample(x).reshape(len(x), -1) for x in iterate_blocks(images)])
