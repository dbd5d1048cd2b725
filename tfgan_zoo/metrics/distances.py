"""Scores that compare two sets of feature vectors (N, d), each of at least two rows."""

import math

import numpy as np

from tfgan_zoo.metrics.neighbours import compute_squared_radii, iterate_squared_distances

NEIGHBOUR_COUNT = 5
_MIN_KID_BLOCKS, _MAX_KID_BLOCK_SIZE = 10, 1000


def compute_frechet_distance(real: np.ndarray, fake: np.ndarray) -> float:
    """||m1 - m2||^2 + trace(C1 + C2 - 2 (C1 C2)^(1/2)), also for singular covariances."""
    first, second = _compute_covariance_root(real), _compute_covariance_root(fake)
    product = first @ second.T
    gram = product @ product.T if len(first) < len(second) else product.T @ product
    cross = np.sqrt(np.linalg.eigvalsh(gram).clip(0)).sum()
    shift = real.mean(axis=0, dtype=np.float64) - fake.mean(axis=0, dtype=np.float64)
    return max(
        0.0, float(shift @ shift + np.square(first).sum() + np.square(second).sum() - 2 * cross)
    )


def _compute_covariance_root(features: np.ndarray) -> np.ndarray:
    """An R with R^T R the covariance, and no more rows than it needs."""
    rows = (features - features.mean(axis=0, dtype=np.float64)) / math.sqrt(len(features) - 1)
    if len(rows) <= rows.shape[1]:
        return rows
    values, vectors = np.linalg.eigh(rows.T @ rows)
    return (vectors * np.sqrt(values.clip(0))).T


def compute_polynomial_mmd(real: np.ndarray, fake: np.ndarray) -> float:
    """The unbiased squared MMD under the kernel (<a, b> / d + 1)^3."""

    def compute_kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        base = a @ b.T / a.shape[1] + 1
        return base * base * base

    def compute_within(features: np.ndarray) -> float:
        values = compute_kernel(features, features)
        return (values.sum() - values.trace()) / (len(features) * (len(features) - 1))

    real, fake = real.astype(np.float64), fake.astype(np.float64)
    return float(
        compute_within(real) + compute_within(fake) - 2 * compute_kernel(real, fake).mean()
    )


def compute_kernel_distance(real: np.ndarray, fake: np.ndarray) -> tuple[float, float]:
    """KID and its standard error, over disjoint random blocks (Binkowski et al. 2018).

    Under four rows there is one block, and the error is taken to be as large as the value.
    """
    rng, sizes = np.random.default_rng(0), (len(real), len(fake))
    count = min(max(_MIN_KID_BLOCKS, -(-max(sizes) // _MAX_KID_BLOCK_SIZE)), min(sizes) // 2)
    blocks = (np.array_split(x[rng.permutation(len(x))], count) for x in (real, fake))
    values = [compute_polynomial_mmd(*pair) for pair in zip(*blocks, strict=True)]
    error = np.std(values, ddof=1) / math.sqrt(count) if count > 1 else abs(values[0])
    return float(np.mean(values)), float(error)


def compute_relative_energy_distance(real: np.ndarray, fake: np.ndarray) -> float:
    """(2 E|x - y| - E|x - x'| - E|y - y'|) / E|x - x'| for real x and fake y (Szekely 2003).

    The estimate leaves out pairs of equal index, so it is unbiased at any count, also when fake
    row i is derived from real row i.
    """

    def compute_mean_distance(a: np.ndarray, b: np.ndarray) -> float:
        matrix = np.sqrt(np.concatenate([x for _, x in iterate_squared_distances(a, b)]))
        return float(matrix[np.eye(*matrix.shape) == 0].mean())

    within_real = compute_mean_distance(real, real)
    energy = 2 * compute_mean_distance(real, fake) - within_real - compute_mean_distance(fake, fake)
    return energy / (within_real + 1e-12)


def compute_manifold_scores(
    real: np.ndarray, fake: np.ndarray, k: int = NEIGHBOUR_COUNT
) -> dict[str, float]:
    """Precision and recall (Kynkaanniemi et al. 2019), density and coverage (Naeem et al. 2020).

    Each example has a ball that reaches its k-th nearest neighbour in its own set.
    """
    k = min(k, len(real) - 1, len(fake) - 1)
    real_radii, fake_radii = compute_squared_radii(real, k), compute_squared_radii(fake, k)
    ball_counts = np.empty(len(fake))
    recalled, covered = np.zeros((2, len(real)), bool)
    for rows, distances in iterate_squared_distances(fake, real):
        inside = distances <= real_radii
        ball_counts[rows] = np.count_nonzero(inside, axis=1)
        covered |= inside.any(axis=0)
        recalled |= (distances <= fake_radii[rows, None]).any(axis=0)
    return {
        "precision": float((ball_counts > 0).mean()),
        "recall": float(recalled.mean()),
        "density": float(ball_counts.mean() / k),
        "coverage": float(covered.mean()),
    }


def compute_inception_score(logits: np.ndarray, splits: int = 10) -> tuple[float, float]:
    """exp E KL(p(y|x) || p(y)): its mean and deviation over splits (Salimans et al. 2016)."""
    logs = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    scores = []
    for part in np.array_split(logs, min(splits, len(logs) // 2)):
        probabilities = np.exp(part)
        marginal = np.log(probabilities.mean(axis=0) + 1e-300)
        scores.append(math.exp((probabilities * (part - marginal)).sum(axis=1).mean()))
    return float(np.mean(scores)), float(np.std(scores))
