"""The mathematics of McGan: differences of moments, their norms, and the constraints."""

import math

import tensorflow as tf
from keras import ops

from tfgan_zoo.variants.base import Score, Tensor

_EPSILON = 1e-12
# A gradient penalty shrinks the critic's outputs until they meet this floor. Were it much lower,
# they would become smaller than one update of the last layer.
_MOMENT_FLOOR = 1e-3


def compute_mean_difference(real: Tensor, fake: Tensor) -> Tensor:
    return ops.mean(real, axis=0) - ops.mean(fake, axis=0)


def compute_covariance_difference(real: Tensor, fake: Tensor) -> Tensor:
    """E_real[f f^T] - E_fake[f f^T]: uncentred, as in the paper."""

    def compute_second_moment(features: Tensor) -> Tensor:
        count = ops.cast(ops.shape(features)[0], features.dtype)
        return tf.matmul(features, features, transpose_a=True) / count

    return compute_second_moment(real) - compute_second_moment(fake)


def compute_conjugate_exponent(q: float) -> float:
    """The p with 1/p + 1/q = 1."""
    return math.inf if q == 1 else 1 / (1 - 1 / q)


def compute_optimal_vector(difference: Tensor, q: float) -> Tensor:
    """The v with ||v||_p <= 1 at which <v, difference> = ||difference||_q.

    It is the norm's subgradient, so holding it constant gives a gradient that is finite at 0.
    """
    difference = ops.stop_gradient(difference)
    magnitudes = ops.abs(difference)
    if q == math.inf:
        return ops.sign(difference) * ops.one_hot(ops.argmax(magnitudes), magnitudes.shape[0])
    magnitudes /= ops.maximum(
        ops.max(magnitudes), _EPSILON
    )  # High powers of raw magnitudes would underflow.
    norm = ops.maximum(ops.sum(magnitudes**q), _EPSILON) ** (1 / q)
    return ops.sign(difference) * (magnitudes / norm) ** (q - 1)


def compute_optimal_subspaces(difference: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The orthonormal U and V at which trace(U^T difference V) is the Ky Fan norm.

    A symmetric matrix's singular values are its absolute eigenvalues. No gradient passes through
    the decomposition, where repeated eigenvalues would make it infinite.
    """
    difference = ops.stop_gradient(difference)
    # The solver raises an error on NaN, and a diverged run must reach its loss to be detected.
    values, vectors = ops.eigh(ops.where(ops.isfinite(difference), difference, 0))
    top = ops.top_k(ops.abs(values), rank)[1]
    u = tf.gather(vectors, top, axis=1)
    return u, u * ops.sign(tf.gather(values, top))


def make_feature_bound(kind: str, real: Tensor, fake: Tensor) -> Score:
    """Return the map from the critic's outputs to bounded features, for this pair of batches."""
    if kind == "ball":
        return lambda x: x * ops.rsqrt(1 + ops.mean(ops.square(x), axis=1, keepdims=True))
    if kind not in ("moment", "standardize"):
        return lambda x: x

    def compute_expectation(statistic: Score) -> Tensor:
        return (ops.mean(statistic(real), axis=0) + ops.mean(statistic(fake), axis=0)) / 2

    if kind == "moment":
        # Covariances are quadratic, so it takes a fourth moment to keep rare, large features
        # from dominating them.
        fourth = compute_expectation(lambda x: ops.square(ops.mean(ops.square(x), axis=1)))
        return lambda x: x * (fourth + _MOMENT_FLOOR) ** -0.25
    mean = compute_expectation(lambda x: x)
    scale = ops.rsqrt(compute_expectation(lambda x: ops.square(x - mean)) + 1e-6)
    return lambda x: (x - mean) * scale


def project_onto_ball(v: Tensor, p: float) -> Tensor:
    """The nearest vector to `v` with ||v||_p <= 1, for p of 1, 2 or infinity."""
    if p == math.inf:
        return ops.clip(v, -1, 1)
    if p == 2:
        return v / ops.maximum(ops.norm(v), 1)
    # Soft thresholding by the smallest value that brings the sum to 1 (Duchi et al. 2008).
    descending = -ops.sort(-ops.abs(v))
    thresholds = (ops.cumsum(descending) - 1) / ops.arange(1, v.shape[0] + 1, dtype=v.dtype)
    return ops.sign(v) * ops.relu(ops.abs(v) - ops.relu(ops.max(thresholds)))


def retract_basis(matrix: Tensor) -> Tensor:
    """Orthonormal columns by QR, with the signs that leave an orthonormal matrix unchanged."""
    q, r = ops.qr(matrix)
    return q * ops.where(tf.linalg.diag_part(r) < 0, -1.0, 1.0)
