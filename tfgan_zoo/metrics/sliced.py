"""The sliced Wasserstein distance and the diversity ratio, which need no pretrained network."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfgan_zoo.data.indices import iterate_blocks, subsample_indices
from tfgan_zoo.metrics import pixels
from tfgan_zoo.metrics.neighbours import compute_squared_radii
from tfgan_zoo.specs import PointSpec, create_data_spec

_DIRECTIONS, _QUANTILES = 64, 512
_PATCH_SIDE, _PATCHES_PER_IMAGE, _MAX_IMAGES = 5, 64, 4096
_MIN_LEVEL_SIDE, _MAX_DIVERSITY_VALUES = 7, 4096


def compute_profile(examples: np.ndarray) -> np.ndarray:
    """Quantiles along fixed random directions: of points, or of patches at each image scale.

    The scales are the levels of a Laplacian pyramid, after Karras et al. 2018.
    """
    if _has_points(examples):
        return _compute_quantiles(examples)[None]
    rng = np.random.default_rng(0)
    by_block = [
        [_sample_patches(level, rng) for level in _build_pyramid(pixels.composite_on_white(block))]
        for block in iterate_blocks(examples, subsample_indices(len(examples), _MAX_IMAGES))
    ]
    return np.stack(
        [_compute_quantiles(np.concatenate(level)) for level in zip(*by_block, strict=True)]
    )


def count_used_examples(examples: np.ndarray) -> int:
    return len(examples) if _has_points(examples) else min(len(examples), _MAX_IMAGES)


def compute_profile_distance(real_profile: np.ndarray, fake_profile: np.ndarray) -> float:
    """The mean Wasserstein-1 distance over directions: in grey levels, or the points' units."""
    return float(np.abs(real_profile - fake_profile).mean())


def compute_sliced_wasserstein(real: np.ndarray, fake: np.ndarray) -> float:
    return compute_profile_distance(compute_profile(real), compute_profile(fake))


def _has_points(examples: np.ndarray) -> bool:
    return isinstance(create_data_spec(examples.shape[1:]), PointSpec)


def _build_pyramid(images: np.ndarray) -> list[np.ndarray]:
    """The residual of each downsampling, finest first."""
    small = pixels.downsample_2x(images)
    detail = images[:, : 2 * small.shape[1], : 2 * small.shape[2]] - small.repeat(2, 1).repeat(2, 2)
    return [
        detail,
        *(_build_pyramid(small) if min(small.shape[1:3]) >= 2 * _MIN_LEVEL_SIDE else [small]),
    ]


def _sample_patches(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side = min(_PATCH_SIDE, *images.shape[1:3])
    windows = sliding_window_view(images, (side, side), (1, 2))
    image_indices = np.arange(len(images)).repeat(_PATCHES_PER_IMAGE)
    offsets = rng.integers(windows.shape[1:3], size=(len(image_indices), 2))
    return windows[image_indices, offsets[:, 0], offsets[:, 1]].reshape(len(image_indices), -1)


def _compute_quantiles(rows: np.ndarray) -> np.ndarray:
    directions = np.random.default_rng(1).standard_normal((_DIRECTIONS, rows.shape[1]), np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    positions = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * len(rows)
    return np.sort(directions @ rows.T)[:, positions.astype(int)]


def compute_diversity(samples: np.ndarray, real: np.ndarray) -> float | None:
    """Return the samples' mean nearest-neighbour distance over that of as many real examples.

    It is 1 for a perfect generator and 0 after collapse. Unlike the variance, it also falls when
    samples concentrate in a few distant modes.
    """
    if len(real) < 2:
        return None
    columns = subsample_indices(real[0].size, _MAX_DIVERSITY_VALUES)
    vectors = (x.reshape(len(x), -1)[: len(real), columns] for x in (samples, real))
    actual, expected = (float(np.sqrt(compute_squared_radii(x, 1)).mean()) for x in vectors)
    return actual / expected if expected else None
