"""McGan's mean and covariance matching on the features of a frozen ImageNet network.

The features are the backbone's first three stages and fine pixel detail, each whitened by the real
images' channel covariance. The generator descends McGan's dual on each: the norm of the difference
in means, and a smoothed nuclear norm of the difference in covariances. The dual's optimal witness
comes from running differences, so that a batch of four images is enough.
"""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import threadpoolctl
from keras import ops

from tfgan_zoo import replicas
from tfgan_zoo.networks import backbones
from tfgan_zoo.runtime import MIN_BATCH_SIZE
from tfgan_zoo.variants.augmentation import shift_images
from tfgan_zoo.variants.optimizers import orthogonalize_matrix

type FeatureMaps = dict[str, Any]

_DETAIL_BLOCK, _MAX_SHIFT, _CROP_SIDE = 4, 2, 96
_RUNNING_RATE, _WHITENING_FLOOR = 0.2, 0.05
_POSITION_WEIGHT, _RANGE_WEIGHT = 2 / 3, 10.0
_FIT_BATCH_SIZE, _THUMBNAIL_SIDE = 16, 16
_MAX_CODE_SIZE, _IMAGES_PER_CODE_ENTRY, _CODE_NOISE_SCALE = 32, 16, 6.5


class FeatureMatching(keras.layers.Layer):
    """The frozen features of one image domain, their real moments, and the losses on them.

    With `match_positions`, the deep maps' means are also matched at each position, which gives
    aligned images their layout.
    """

    def __init__(
        self, backbone: backbones.Backbone, shape: tuple[int, ...], match_positions: bool
    ) -> None:
        super().__init__(name="feature_matching", dtype="float32", autocast=False)
        self._call_backbone = lambda images: backbone(images)  # Untracked, as it has no state.
        self.image_shape, self.stage_shapes = shape, backbones.get_stage_shapes(shape)
        self.backbone_size = backbones.get_input_size(shape)
        channels = {"detail": shape[2] * _DETAIL_BLOCK**2, "stage1": 64}
        if shape[2] == 4:  # The backbone cannot tell a translucent colour from a pale one.
            channels["pixels"] = 4
        # An image that the backbone sees reduced also needs its texture matched at full size.
        if min(shape[:2]) > max(_CROP_SIDE, 1.25 * min(self.backbone_size)):
            channels["crop"] = 64
        channels |= {name: stage_shape[2] for name, stage_shape in self.stage_shapes.items()}
        self.position_names = list(self.stage_shapes) if match_positions else []
        moment_shapes: dict[str, Any] = {f"{name}_mean": (size,) for name, size in channels.items()}
        moment_shapes |= {f"{name}_covariance": (size, size) for name, size in channels.items()}
        moment_shapes |= {
            f"{name}_positions": self.stage_shapes[name] for name in self.position_names
        }

        def add_state(name: str, *state_shape: int) -> keras.Variable:
            return self.add_weight(state_shape, "zeros", trainable=False, name=name)

        self.centers = {n: add_state(f"{n}_center", size) for n, size in channels.items()}
        self.whiteners = {n: add_state(f"{n}_whitener", size, size) for n, size in channels.items()}
        self.targets = {n: add_state(f"{n}_target", *x) for n, x in moment_shapes.items()}
        self.differences = {n: add_state(f"{n}_difference", *x) for n, x in moment_shapes.items()}
        self.built = True

    def extract_maps(self, images: Any, seed: Any = None, deep_only: bool = False) -> FeatureMaps:
        """Return the raw features of images in [-1, 1]. A `seed` adds a random shift, without
        which the generator would fit artefacts to the backbone's stride."""
        (height, width, _), channels = self.image_shape, images.shape[3]
        images = tf.ensure_shape(ops.cast(images, "float32"), (None, height, width, channels))
        if seed is not None:
            images = shift_images(images, min(_MAX_SHIFT, height, width), seed)
        blocks = images[:, : height - height % _DETAIL_BLOCK, : width - width % _DETAIL_BLOCK]
        blocks = tf.nn.space_to_depth(blocks, _DETAIL_BLOCK)
        block_mean = (
            np.tile(np.eye(channels, dtype=np.float32), (_DETAIL_BLOCK**2,) * 2) / _DETAIL_BLOCK**2
        )
        maps = {
            "detail": _multiply_channels(
                blocks, np.eye(len(block_mean), dtype=np.float32) - block_mean
            )
        }
        if channels == 4:
            maps["pixels"] = images
        colors = convert_to_rgb(images)
        if "crop" in self.centers:
            offsets = tf.random.stateless_uniform((2,), (0, 0) if seed is None else seed + 1)
            rows, columns = (
                tf.range(_CROP_SIDE) + tf.cast(offsets[axis] * (side - _CROP_SIDE), tf.int32)
                for axis, side in enumerate((height, width))
            )
            maps["crop"] = self._call_backbone(
                tf.gather(tf.gather(colors, rows, axis=1), columns, axis=2)
            )["stage1"]
        stages = self._call_backbone(resize_images(colors, self.backbone_size))
        maps |= {name: stages[name] for name in ("stage1", *self.stage_shapes)}
        return {n: ops.cast(maps[n], "float32") for n in (self.stage_shapes if deep_only else maps)}

    def whiten_maps(self, maps: FeatureMaps) -> FeatureMaps:
        return {
            n: _multiply_channels(x - self.centers[n], self.whiteners[n]) for n, x in maps.items()
        }

    def flatten_maps(self, maps: FeatureMaps) -> Any:
        """Return the deep maps as one vector for each image, which the critic reads."""
        return ops.concatenate(
            [ops.reshape(maps[n], (-1, math.prod(x))) for n, x in self.stage_shapes.items()], 1
        )

    def split_vectors(self, vectors: Any) -> FeatureMaps:
        parts = tf.split(vectors, list(map(math.prod, self.stage_shapes.values())), axis=1)
        return {
            n: ops.reshape(x, (-1, *shape))
            for (n, shape), x in zip(self.stage_shapes.items(), parts, strict=True)
        }

    def compute_moments(self, maps: FeatureMaps) -> dict[str, Any]:
        """Return the channels' mean and uncentred covariance over all images and positions."""
        moments = {
            f"{name}_positions": ops.mean(maps[name], axis=0) for name in self.position_names
        }
        for name, values in maps.items():
            rows = ops.reshape(values, (-1, values.shape[3]))
            moments[f"{name}_mean"] = ops.mean(rows, axis=0)
            moments[f"{name}_covariance"] = tf.matmul(rows, rows, transpose_a=True) / ops.cast(
                ops.shape(rows)[0], "float32"
            )
        return moments

    def compute_moment_loss(self, maps: FeatureMaps, update_state: bool) -> Any:
        """Return the sum of <witness, fake moment - real moment> over the whitened `maps`."""
        loss = 0.0
        for name, moment in self.compute_moments(maps).items():
            difference, running = (
                replicas.reduce_mean(moment) - self.targets[name],
                self.differences[name],
            )
            difference = tf.ensure_shape(difference, running.shape)
            witness = ops.stop_gradient(running + _RUNNING_RATE * (difference - running))
            if update_state:
                running.assign(witness)
            if name.endswith("covariance"):  # The nuclear norm's witness has singular values of 1.
                witness = orthogonalize_matrix(witness, step_count=3)
            scale = (
                _POSITION_WEIGHT * math.prod(running.shape[:2]) ** -0.5
                if name.endswith("positions")
                else 1
            )
            loss += ops.sum(tf.math.l2_normalize(witness) * difference) * (
                scale * running.shape[-1] ** -0.5
            )
        return loss

    def compute_reconstruction_loss(self, maps: FeatureMaps, reference: FeatureMaps) -> Any:
        """Return the mean cosine distance at each position, summed over the deep maps."""
        pairs = (
            [tf.math.l2_normalize(x[name], 3) for x in (maps, reference)]
            for name in self.stage_shapes
        )
        return sum(1 - ops.mean(ops.sum(first * second, axis=3)) for first, second in pairs)

    def compute_losses(
        self, fake: Any, reference: FeatureMaps, batch: Any, settings: Any
    ) -> tuple[FeatureMaps, Any]:
        """Return the whitened maps of `fake`, and its weighted moment and reconstruction losses."""
        maps = self.whiten_maps(self.extract_maps(fake, batch["seed"]))
        loss = settings.moment_weight * self.compute_moment_loss(maps, batch["updates_generator"])
        return maps, loss + settings.reconstruction_weight * self.compute_reconstruction_loss(
            maps, reference
        )

    def trace_functions(self) -> None:
        """Compile what runs outside the training step, as the budget excludes tracing."""

        def summarize_images(images: Any) -> Any:
            maps = self.extract_maps(ops.cast(images, "float32") / 127.5 - 1)
            return self.compute_moments(maps), ops.cast(self.flatten_maps(maps), "float16")

        specs = [tf.TensorSpec((None, *self.image_shape), tf.uint8)]
        self._summarize_images = tf.function(summarize_images, specs, autograph=False)
        self._compute_vectors = tf.function(
            lambda x: summarize_images(x)[1], specs, autograph=False
        )
        for function in (self._summarize_images, self._compute_vectors):
            function(np.zeros((MIN_BATCH_SIZE, *self.image_shape), np.uint8))

    def compute_vectors(self, images: np.ndarray) -> np.ndarray:
        """Return the flattened raw deep maps of uint8 images, in float16."""
        return self._compute_vectors(_repeat_single_image(images)).numpy()[: len(images)]

    @threadpoolctl.threadpool_limits.wrap(1, "blas")
    def fit_moments(self, images: np.ndarray) -> np.ndarray:
        """Fit the whitening and the targets to uint8 images, and return their `compute_vectors`."""
        batches = np.array_split(_repeat_single_image(images), -(-len(images) // _FIT_BATCH_SIZE))
        results, vectors = zip(*map(self._summarize_images, batches), strict=True)
        weights = list(map(len, batches))
        moments = {
            n: np.average([np.float64(x[n]) for x in results], 0, weights) for n in results[0]
        }
        for name, center in self.centers.items():
            mean = moments[f"{name}_mean"]
            covariance = moments[f"{name}_covariance"] - np.outer(mean, mean)
            values, axes = np.linalg.eigh(covariance)
            whitener = axes / np.sqrt(values.clip(0) + _WHITENING_FLOOR * values.mean() + 1e-6)
            center.assign(mean)
            self.whiteners[name].assign(whitener)
            self.targets[f"{name}_covariance"].assign(whitener.T @ covariance @ whitener)
            if name in self.position_names:
                self.targets[f"{name}_positions"].assign(
                    (moments[f"{name}_positions"] - mean) @ whitener
                )
        return np.concatenate(vectors)[: len(images)]


class ImageEncoder(keras.layers.Layer):
    """Gives each training image a code: a few whitened principal components of its thumbnail and
    its coarse features. From that code the generator must roughly reconstruct the image, which
    spreads the latent space over the data. The encoder is never exported.
    """

    def __init__(self, matching: FeatureMatching, latent_size: int, class_count: int) -> None:
        super().__init__(name="encoder", dtype="float32", autocast=False)
        self.code_size = min(latent_size, _MAX_CODE_SIZE)
        self._block_size = max(
            1, min(max(matching.image_shape[:2]) // _THUMBNAIL_SIDE, *matching.image_shape[:2])
        )
        maps = {name: tf.zeros((1, *shape)) for name, shape in matching.stage_shapes.items()}
        size = sum(
            x.shape[1]
            for x in self._describe_images(
                self.make_thumbnails(tf.zeros((1, *matching.image_shape))), maps
            )
        )
        self.projection = self.add_weight(
            (size, self.code_size), "zeros", trainable=False, name="projection"
        )
        self.offsets = self.add_weight(
            (class_count or 1, self.code_size), "zeros", trainable=False, name="offsets"
        )
        self.noise_stddevs = self.add_weight(
            (self.code_size,), "ones", trainable=False, name="noise_stddevs"
        )
        self.built = True

    def make_thumbnails(self, images: Any) -> Any:
        return tf.nn.avg_pool2d(images, self._block_size, self._block_size, "VALID")

    def encode_images(self, images: Any, maps: FeatureMaps, labels: Any, latents: Any) -> Any:
        """Return `latents` with their last entries replaced by the images' noisy codes."""
        descriptors = ops.concatenate(self._describe_images(self.make_thumbnails(images), maps), 1)
        codes = descriptors @ self.projection - (
            self.offsets[0] if labels is None else tf.gather(self.offsets, labels)
        )
        count, start = ops.shape(latents)[0], latents.shape[1] - self.code_size
        return ops.concatenate(
            [latents[:, :start], codes[:count] + self.noise_stddevs * latents[:, start:]], 1
        )

    @threadpoolctl.threadpool_limits.wrap(1, "blas")
    def fit_projection(
        self, thumbnails: np.ndarray, maps: FeatureMaps, labels: np.ndarray, example_count: int
    ) -> None:
        """Fit to the `thumbnails` and whitened `maps` of a sample of `example_count` images."""
        parts = list(map(np.asarray, self._describe_images(thumbnails, maps)))
        scales = np.concatenate(
            [
                np.full(x.shape[1], w / (x.var(0).sum() ** 0.5 + 1e-6), np.float32)
                for w, x in zip((0.7, 1.0), parts, strict=True)
            ]
        )
        descriptors = np.hstack(parts)
        # A class with few images in the sample takes its mean mostly from all of them.
        labels = labels.clip(0) if self.offsets.shape[0] > 1 else np.zeros_like(labels)
        one_hot = (labels[:, None] == np.arange(self.offsets.shape[0])).astype(np.float32)
        means = (one_hot.T @ descriptors + 2 * descriptors.mean(0)) / (one_hot.sum(0)[:, None] + 2)
        centered = (descriptors - means[labels]) * scales
        # On a small set, fewer and noisier codes keep any code from identifying its image.
        size = min(self.code_size, example_count // _IMAGES_PER_CODE_ENTRY)
        noise_stddev = min(0.7, _CODE_NOISE_SCALE / example_count**0.5)
        axes = (np.linalg.eigh(centered @ centered.T)[1][:, ::-1][:, :size].T @ centered).T
        axes *= (1 - noise_stddev**2) ** 0.5 / ((centered @ axes).std(0) + 1e-12)
        projection = np.pad(axes * scales[:, None], [(0, 0), (self.code_size - size, 0)])
        self.projection.assign(projection)
        self.offsets.assign(means @ projection)
        self.noise_stddevs.assign(np.where(projection.any(0), noise_stddev, 1))

    def _describe_images(self, thumbnails: Any, maps: FeatureMaps) -> list[Any]:
        parts = thumbnails, tf.nn.avg_pool2d(maps["stage3"], 2, 2, "SAME")
        return [ops.reshape(part, (-1, math.prod(part.shape[1:]))) for part in parts]


def _repeat_single_image(images: np.ndarray) -> np.ndarray:
    return images if len(images) >= MIN_BATCH_SIZE else images.repeat(MIN_BATCH_SIZE, axis=0)


def compute_range_loss(images: Any) -> Any:
    """Penalise values outside [-1, 1], for a generator without a saturating activation."""
    return _RANGE_WEIGHT * ops.mean(ops.square(ops.relu(ops.abs(images) - 1)))


def _multiply_channels(maps: Any, matrix: Any) -> Any:
    product = tf.matmul(ops.reshape(maps, (-1, maps.shape[3])), matrix)
    return ops.reshape(product, (-1, *maps.shape[1:3], product.shape[1]))


def convert_to_rgb(images: Any) -> Any:
    """Map images in [-1, 1] to RGB in [0, 1], composited on white."""
    colors, channels = images * 0.5 + 0.5, images.shape[3]
    if channels == 4:
        return 1 + (colors[..., :3] - 1) * colors[..., 3:]
    return ops.tile(colors, (1, 1, 1, 3)) if channels == 1 else colors


def resize_images(images: Any, size: tuple[int, int]) -> Any:
    """Pooling does the antialiasing, as `tf.image.resize` has no XLA gradient with it."""
    if (factor := min(images.shape[1] // size[0], images.shape[2] // size[1])) > 1:
        images = ops.average_pool(images, factor)
    return images if tuple(images.shape[1:3]) == size else tf.image.resize(images, size)
