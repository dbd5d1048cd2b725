"""The Fréchet distance on a frozen network's pooled features, as a generator's loss.

Near the real moments, and in the eigenbasis of the real covariance with eigenvalues v, the distance
is |Δμ|² + ½ Σ_ij ΔΣ_ij² / (v_i + v_j). That form needs no matrix square root, and its gradient is
linear in the differences, so their running means give an unbiased gradient from a small batch.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import threadpoolctl
from keras import ops

from tfgan_zoo import replicas, runtime
from tfgan_zoo.data.indices import subsample_indices
from tfgan_zoo.networks import backbones
from tfgan_zoo.progress import track_progress
from tfgan_zoo.variants.feature_matching import convert_to_rgb, resize_images

_STAGE_SIZES = {"stage2": 128, "stage3": 256, "stage4": 512}
_RUNNING_RATE, _MIN_INPUT_SIDE = 0.02, 64
_SCALING_FLOOR, _VARIANCE_FLOOR = 0.1, 0.02
"""Fractions of the mean variance."""
_MAX_FITTED_PIXELS, _FIT_BATCH_SIZE = 5 * 2**24, 64


class RunningFrechetDistance(keras.layers.Layer):
    """Compares batches of vectors with the real vectors that `fit_moments` was given."""

    def __init__(self, size: int, name: str) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)

        def add_state(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        self.center, self.variances = add_state("center", size), add_state("variances", size)
        self.basis = add_state("basis", size, size)
        self.mean_difference = add_state("mean_difference", size)
        self.covariance_difference = add_state("covariance_difference", size, size)
        self.built = True

    @threadpoolctl.threadpool_limits.wrap(1, "blas")
    def fit_moments(self, vectors: np.ndarray) -> None:
        """The basis takes the square root of each variance, so that minor directions count too,
        and scales their sum to 1."""
        variances, axes = np.linalg.eigh(np.cov(vectors, rowvar=False, bias=True))
        variances = variances.clip(1e-12)
        gains = (variances + _SCALING_FLOOR * variances.mean()) ** -0.5
        gains /= variances @ gains
        self.center.assign(vectors.mean(axis=0, dtype=np.float64))
        self.basis.assign(axes * np.sqrt(gains))
        self.variances.assign(variances * gains)

    def compute_loss(self, vectors: Any, update_state: bool) -> Any:
        """Return a term whose gradient estimates the distance's, and whose value estimates twice
        the distance."""
        rows, variances = (vectors - self.center) @ self.basis, self.variances.value
        count = ops.cast(ops.shape(rows)[0], "float32")
        moments = ops.mean(rows, axis=0), tf.matmul(rows, rows, transpose_a=True) / count
        floor = _VARIANCE_FLOOR * ops.mean(variances)
        loss = 0.0
        for moment, target, running, weight in zip(
            moments,
            (0.0, tf.linalg.diag(variances)),
            (self.mean_difference, self.covariance_difference),
            (2.0, 1 / (variances[:, None] + variances + floor)),
            strict=True,
        ):
            # The witness excludes this batch, whose sampling noise would penalise variance.
            witness, difference = tf.identity(running.value), replicas.reduce_mean(moment) - target
            loss += ops.sum(weight * witness * difference)
            if update_state:
                running.assign(witness + _RUNNING_RATE * (ops.stop_gradient(difference) - witness))
        return loss


class FrechetLoss(keras.layers.Layer):
    """`weight` times the sum of the distances on ResNet-18's last three stages."""

    def __init__(self, backbone: backbones.Backbone, shape: Sequence[int], weight: float) -> None:
        super().__init__(name="frechet_loss", dtype="float32", autocast=False)
        self._call_backbone = lambda images: backbone(images)  # Untracked, as it has no state.
        self.image_shape, self.weight = tuple(shape), weight
        height, width = backbones.get_input_size(self.image_shape)
        factor = max(1, _MIN_INPUT_SIDE / (height * width) ** 0.5)
        self.backbone_size = round(height * factor), round(width * factor)
        self.distances = [RunningFrechetDistance(size, name) for name, size in _STAGE_SIZES.items()]
        self.built = True

    def extract_vectors(self, images: Any) -> list[Any]:
        """Return each stage's mean over positions, for images in [-1, 1]."""
        images = tf.ensure_shape(ops.cast(images, "float32"), (None, *self.image_shape))
        stages = self._call_backbone(resize_images(convert_to_rgb(images), self.backbone_size))
        return [ops.mean(ops.cast(stages[name], "float32"), (1, 2)) for name in _STAGE_SIZES]

    def fit_moments(self, images: np.ndarray, indices: np.ndarray) -> None:
        """Fit to a sample of the uint8 `images[indices]`. The generator also matches that sample's
        noise, so it is large."""

        @tf.function(input_signature=[tf.TensorSpec((None, *self.image_shape))], autograph=False)
        def extract_batch(batch: Any) -> Any:
            return runtime.call_padded(self.extract_vectors, batch / 127.5 - 1)

        limit = _MAX_FITTED_PIXELS // math.prod(self.backbone_size)
        indices = indices[subsample_indices(len(indices), limit)]
        batches = np.array_split(indices, -(-len(indices) // _FIT_BATCH_SIZE))
        results = [
            extract_batch(np.float32(images[batch]))
            for batch in track_progress(batches, len(indices), "Real features")
        ]
        for distance, vectors in zip(self.distances, zip(*results, strict=True), strict=True):
            distance.fit_moments(np.concatenate(vectors))

    def compute_loss(self, images: Any, update_state: bool) -> Any:
        pairs = zip(self.distances, self.extract_vectors(images), strict=True)
        return self.weight * sum(distance.compute_loss(x, update_state) for distance, x in pairs)
