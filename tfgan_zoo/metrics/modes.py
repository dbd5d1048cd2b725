"""Finding the modes of the data that samples lack."""

import math

import numpy as np

from tfgan_zoo.data.mixtures import Mixture
from tfgan_zoo.metrics.divergences import kl
from tfgan_zoo.metrics.neighbours import iterate_squared_distances

SAMPLE_COUNT = 2500
_EXAMPLES_PER_CLUSTER, _MAX_CLUSTERS = 25, 40
MIN_EXAMPLES = 2 * _EXAMPLES_PER_CLUSTER
_MIN_EXPECTED_COUNT, _MIN_FRACTION_OF_EXPECTED = 10, 0.15


def compute_mode_coverage(points: np.ndarray, mixture: Mixture) -> dict[str, float]:
    """A point within 3 sigma of its nearest mode is of high quality, and captures that mode.

    This is PacGAN's protocol (Lin et al. 2018).
    `mode_deviation` is those points' standard deviation about their modes' means.
    """
    points = points[:SAMPLE_COUNT]
    nearest = mixture.find_nearest_mode(points)
    is_high_quality = np.linalg.norm(points - mixture.centers[nearest], axis=1) <= 3 * mixture.sigma
    counts = np.bincount(nearest[is_high_quality], minlength=len(mixture.centers))
    groups = [points[is_high_quality & (nearest == mode)] for mode in np.flatnonzero(counts)]
    variance = sum(group.var(axis=0).mean() * len(group) for group in groups) / max(
        is_high_quality.sum(), 1
    )
    return {
        "modes": len(groups),
        "high_quality": float(is_high_quality.mean()),
        # Without high-quality points, it is the maximum: that of a single mode.
        "reverse_kl": kl(counts, np.ones(len(counts))) if groups else math.log(len(counts)),
        "mode_deviation": math.sqrt(variance),
    }


def find_missing_modes(
    real: np.ndarray, fake: np.ndarray, labels: np.ndarray
) -> tuple[list[int], float]:
    """Return the missing classes, and the fraction of `real` in missing classes or clusters.

    Each feature vector belongs to its nearest centroid. A mode is missing if it has under 15% of
    the samples that its real examples predict.
    """

    def assign_rows(rows: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        return np.concatenate([x.argmin(1) for _, x in iterate_squared_distances(rows, centroids)])

    def compute_centroids(groups: np.ndarray) -> np.ndarray:
        return np.array([real[groups == group].mean(axis=0) for group in np.unique(groups)])

    def compute_missing_fractions(groups: np.ndarray) -> np.ndarray:
        centroids = compute_centroids(groups)
        real_counts, fake_counts = (
            np.bincount(assign_rows(x, centroids), minlength=len(centroids)) for x in (real, fake)
        )
        expected = real_counts * len(fake) / len(real)
        is_rare = fake_counts < _MIN_FRACTION_OF_EXPECTED * expected
        return (
            is_rare
            * (np.minimum(expected, real_counts) >= _MIN_EXPECTED_COUNT)
            * real_counts
            / len(real)
        )

    count = min(max(len(real) // _EXAMPLES_PER_CLUSTER, 1), _MAX_CLUSTERS)
    clusters = assign_rows(real, real[np.random.default_rng(0).permutation(len(real))[:count]])
    for _ in range(8):
        clusters = assign_rows(real, compute_centroids(clusters))
    classes = np.unique(labels)
    # A centroid of few examples attracts those examples, and no others.
    has_classes = classes[0] >= 0 and len(classes) <= count
    fractions = compute_missing_fractions(labels) if has_classes else np.zeros(len(classes))
    fraction = max(fractions.sum(), compute_missing_fractions(clusters).sum())
    return classes[fractions > 0].tolist(), float(fraction)
