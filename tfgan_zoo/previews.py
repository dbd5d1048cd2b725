"""Rendering samples: image grids, scatter plots and PNG encoding."""

import io
import math
from typing import Any

import numpy as np
from PIL import Image

_BORDER_WIDTH, _BORDER_VALUE = 2, 128
_PLOT_SIZE = 512


def to_pillow(pixels: np.ndarray) -> Image.Image:
    """Convert uint8 pixels (H, W, C) to a Pillow image."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def render_grid(images: np.ndarray, column_count: int | None = None) -> Image.Image:
    """Tile uint8 images (N, H, W, C) without resampling, separated by grey borders."""
    count, height, width, channels = images.shape
    column_count = column_count or math.ceil(math.sqrt(count))
    row_stride, column_stride = height + _BORDER_WIDTH, width + _BORDER_WIDTH
    shape = math.ceil(count / column_count) * row_stride, column_count * column_stride, channels
    grid = np.full(shape, _BORDER_VALUE, np.uint8)
    grid[..., 3:] = 255
    for index, image in enumerate(images):
        top, left = index // column_count * row_stride, index % column_count * column_stride
        grid[top : top + height, left : left + width] = image
    return to_pillow(grid[:-_BORDER_WIDTH, :-_BORDER_WIDTH])


def render_triples(inputs: np.ndarray, outputs: np.ndarray, targets: np.ndarray) -> Image.Image:
    """Tile each input, enlarged without smoothing, beside its output and its target."""
    size = outputs.shape[2], outputs.shape[1]
    images = (to_pillow(x) for triple in zip(inputs, outputs, targets, strict=True) for x in triple)
    return render_grid(
        np.array([x.convert("RGBA").resize(size, Image.Resampling.NEAREST) for x in images]), 6
    )


def render_scatter(points: np.ndarray, real: np.ndarray | None = None) -> Image.Image:
    """Plot the first two coordinates of `points` over those of `real`, or a histogram in 1-D."""
    from matplotlib.figure import Figure

    figure = Figure((_PLOT_SIZE / 100,) * 2, dpi=100)
    axes = figure.subplots()
    for values, color, label in ((real, "silver", "real"), (points, "tab:blue", "generated")):
        if values is not None and values.shape[1] == 1:
            axes.hist(values[:, 0], 60, density=True, alpha=0.6, color=color, label=label)
        elif values is not None:
            axes.scatter(values[:, 0], values[:, 1], s=5, linewidths=0, color=color, label=label)
    if real is not None:
        figure.legend(loc="upper center", ncols=2, frameon=False)
    return Image.open(io.BytesIO(encode_figure(figure))).convert("RGB")


def encode_png(image: Image.Image, **options: Any) -> bytes:
    image.save(buffer := io.BytesIO(), "PNG", **options)
    return buffer.getvalue()


def encode_figure(figure: Any, dpi: int = 100) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=dpi)
    return buffer.getvalue()
