"""Images as arrays of floats, for the scores that need no network."""

import numpy as np


def composite_on_white(images: np.ndarray) -> np.ndarray:
    """Return float32 grey levels, in which the colours of transparent pixels do not count."""
    values = images.astype(np.float32)
    if values.shape[3] < 4:
        return values
    return 255 + (values[..., :3] - 255) * (values[..., 3:] / 255)


def downsample_2x(images: np.ndarray) -> np.ndarray:
    """The means of 2x2 blocks. An odd last row or column is dropped."""
    even = images[:, : images.shape[1] // 2 * 2, : images.shape[2] // 2 * 2]
    return (even[:, ::2, ::2] + even[:, 1::2, ::2] + even[:, ::2, 1::2] + even[:, 1::2, 1::2]) / 4
