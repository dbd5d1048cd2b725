"""Divergences between histograms, in nats."""

import numpy as np
from numpy.typing import ArrayLike

from tfgan_zoo.errors import ZooError


def kl(p: ArrayLike, q: ArrayLike, epsilon: float = 0.0) -> float:
    """KL(p || q) of counts or probabilities. It is infinite where q = 0 < p.

    `epsilon` is added to each bin's probability before renormalising, which keeps it finite.
    """
    first, second = _normalize_histograms(p, q)
    if not epsilon >= 0:
        raise ZooError(f"epsilon must be at least 0, not {epsilon}")
    first, second = _normalize_histograms(first + epsilon, second + epsilon)
    support = first > 0
    with np.errstate(divide="ignore"):
        return max(0.0, float(first[support] @ (np.log(first[support]) - np.log(second[support]))))


def jsd(p: ArrayLike, q: ArrayLike) -> float:
    """(KL(p || m) + KL(q || m)) / 2, with m = (p + q) / 2. It lies between 0 and log 2."""
    first, second = _normalize_histograms(p, q)
    return (kl(first, first + second) + kl(second, first + second)) / 2


def _normalize_histograms(p: ArrayLike, q: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.asarray(p, np.float64), np.asarray(q, np.float64)
    if first.shape != second.shape:
        raise ZooError(f"the histograms have shapes {first.shape} and {second.shape}")
    if not all((x >= 0).all() and 0 < x.sum() < np.inf for x in (first, second)):
        raise ZooError("a histogram needs finite counts that are not negative, and not all 0")
    return first / first.sum(), second / second.sum()
