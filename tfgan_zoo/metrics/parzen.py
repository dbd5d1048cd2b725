"""The Parzen-window log-likelihood of Goodfellow et al. 2014.

In hundreds of dimensions it is far from any true likelihood. It is here to compare with the paper.
"""

import math

import numpy as np

from tfgan_zoo.metrics.neighbours import iterate_squared_distances

SIGMAS = np.logspace(-1, 0, 10)


def compute_log_likelihoods(
    samples: np.ndarray, points: np.ndarray, sigmas: np.ndarray
) -> np.ndarray:
    """For each sigma and point, its log density under equal Gaussians around the samples."""
    results = np.empty((len(sigmas), len(points)))
    for rows, distances in iterate_squared_distances(points, samples):
        nearest = distances.min(axis=1)
        distances -= nearest[:, None]
        for index, sigma in enumerate(map(float, sigmas)):
            # The floor avoids denormal numbers, which are slow.
            terms = np.exp(np.maximum(distances * (-0.5 / sigma**2), -60))
            volume = samples.shape[1] * math.log(sigma * math.sqrt(2 * math.pi))
            results[index, rows] = np.log(terms.mean(axis=1)) - nearest / (2 * sigma**2) - volume
    return results


def compute_parzen(
    samples: np.ndarray, validation: np.ndarray, test: np.ndarray
) -> dict[str, float]:
    """On uint8 images as values in [0, 1], with the sigma that suits `validation` best."""
    samples, validation, test = (
        images.reshape(len(images), -1) / np.float32(255) for images in (samples, validation, test)
    )
    best = compute_log_likelihoods(samples, validation, SIGMAS).mean(axis=1).argmax()
    (values,) = compute_log_likelihoods(samples, test, SIGMAS[best, None])
    error = values.std() / math.sqrt(len(values))
    return {"parzen": values.mean(), "parzen_error": error, "parzen_sigma": SIGMAS[best]}
