"""Perceptual comparison without a network, so that it needs no download and no TensorFlow."""

import numpy as np

from tfgan_zoo.metrics.pixels import composite_on_white, downsample_2x

_MAX_SIDE, _MIN_SIDE = 64, 4
_CONTRAST_FLOOR = 0.02
_SSIM_WINDOW_SIDE, _SSIM_STDDEV = 11, 1.5


def compute_descriptors(images: np.ndarray) -> np.ndarray:
    """Return a vector for each image (N, H, W, C) of grey levels in [0, 255].

    It holds the colours, and for each octave the local energy of edges in four orientations.
    The energies tolerate small shifts, and tell a sharp image from the blurred one that squared
    pixel error prefers.
    """
    values = composite_on_white(images) / 255
    while max(values.shape[1:3]) > _MAX_SIDE and min(values.shape[1:3]) > _MIN_SIDE:
        values = downsample_2x(values)
    parts, gray = [], values.mean(axis=3, keepdims=True)
    while min(gray.shape[1:3]) > _MIN_SIDE:
        corners = gray[:, :-1, :-1], gray[:, :-1, 1:], gray[:, 1:, :-1], gray[:, 1:, 1:]
        edges = [corners[a] - corners[b] for a, b in ((0, 1), (0, 2), (0, 3), (1, 2))]
        energies = downsample_2x(downsample_2x(np.square(np.concatenate(edges, axis=3))))
        parts.append((energies + _CONTRAST_FLOOR**2) ** 0.25)
        gray = downsample_2x(gray)
    parts.append(downsample_2x(values) if min(values.shape[1:3]) > 4 * _MIN_SIDE else values)
    return np.hstack([part.reshape(len(part), -1) / part[0].size ** 0.5 for part in parts])


def compute_psnr(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the PSNR in dB of each pair of uint8 images. Equal images score 100."""
    errors = (composite_on_white(first) - composite_on_white(second)) / 255
    return -10 * np.log10(np.square(errors).mean(axis=(1, 2, 3)).clip(1e-10))


def compute_ssim(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each pair's SSIM (Wang et al. 2004), averaged over windows and channels."""

    def build_window_matrix(side: int) -> np.ndarray:
        size = min(side, _SSIM_WINDOW_SIDE)
        offsets = np.arange(side) - np.arange(side - size + 1)[:, None] - (size - 1) / 2
        weights = np.exp(-np.square(offsets / _SSIM_STDDEV) / 2) * (np.abs(offsets) < size / 2)
        return weights / weights.sum(axis=1, keepdims=True)

    x, y = (np.moveaxis(composite_on_white(images), 3, 1) / 255 for images in (first, second))
    rows, columns = map(build_window_matrix, x.shape[2:])
    mean_x, mean_y, squares, product = (rows @ v @ columns.T for v in (x, y, x * x + y * y, x * y))
    mean_squares, mean_product = mean_x**2 + mean_y**2, mean_x * mean_y
    luminance = (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
    structure = (2 * (product - mean_product) + 0.03**2) / (squares - mean_squares + 0.03**2)
    return (luminance * structure).mean(axis=(1, 2, 3))
