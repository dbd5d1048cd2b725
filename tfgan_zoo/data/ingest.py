"""Decoding many images in parallel into one array, and inferring its size and channels."""

import collections
import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from tfgan_zoo.config.settings import MIN_IMAGE_SIDE
from tfgan_zoo.data import cache, image_io
from tfgan_zoo.data.dataset import DEFAULT_SIDE, ResizeOptions
from tfgan_zoo.parallel import map_parallel
from tfgan_zoo.progress import track_progress

type ImageReader = Callable[[int, int], Image.Image | None]
"""Maps an index and the minimum side to decode to an image, or to None to skip it."""

_SIDE_MULTIPLE = 4
_SIZE_SAMPLE_COUNT = 32
_PIXELS_PER_BLOCK = 2**18
_GRAY_TOLERANCE = 6  # Lossy formats tint a grey image by a few levels.
_MIN_TRANSPARENT_FRACTION = 0.1
_log = logging.getLogger(__name__)


def get_default_size(
    sizes: Sequence[tuple[int, int]], max_native_side: int = 256
) -> tuple[int, int]:
    """Return the majority size if it is small enough, or else the median size, reduced."""
    size, count = collections.Counter(sizes).most_common(1)[0]
    if 2 * count <= len(sizes) or max(size) > max_native_side:
        median = np.median(sizes, axis=0)
        reduced = median * min(1, DEFAULT_SIDE / median.max())
        size = (np.rint(reduced / _SIDE_MULTIPLE).astype(int) * _SIDE_MULTIPLE).tolist()
    return max(size[0], MIN_IMAGE_SIDE), max(size[1], MIN_IMAGE_SIDE)


def ingest_images(
    read: ImageReader, count: int, resize: ResizeOptions, scratch: Path
) -> tuple[Iterator[np.ndarray], list[int]]:
    """Return blocks of uint8 images, and the indices of the images that they hold."""
    size = resize.size or _infer_size(read, count, resize.max_native_side)
    if size is None:
        return iter(()), []
    pixel_count = size[0] * size[1]
    cache.require_disk_space(scratch, count * pixel_count * (4 + (resize.channels or 4)))

    def decode_block(indices: range) -> tuple[list[int], np.ndarray]:
        resized = {
            index: image_io.resize_image(image, size, resize.fit)
            for index in indices
            if (image := read(index, 3 * max(size))) is not None
        }
        return list(resized), np.array(list(resized.values()), np.uint8).reshape(-1, *size, 4)

    # The channel count depends on every image, so RGBA goes to a temporary file first.
    spool = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115 (`_read_spool` closes it)
    block_size = max(1, _PIXELS_PER_BLOCK // pixel_count)
    task_size = max(1, min(block_size, count // 64))
    tasks = (range(start, min(start + task_size, count)) for start in range(0, count, task_size))
    decoded_indices: list[int] = []
    has_color, transparent_count = False, 0
    for indices, rgba in map_parallel(decode_block, track_progress(tasks, count, "Decoding")):
        spool.write(rgba.tobytes())
        decoded_indices += indices
        has_color = has_color or _has_color(rgba)
        transparent_count += int((rgba[..., 3] < 255).any(axis=(1, 2)).sum())
    has_alpha = transparent_count >= _MIN_TRANSPARENT_FRACTION * len(decoded_indices)
    channels = resize.channels or (4 if has_alpha else 3 if has_color else 1)
    if transparent_count and channels != 4:
        _log.info("%d images have transparency and are composited on white.", transparent_count)
    return _read_spool(spool, size, block_size, channels), decoded_indices


def _infer_size(read: ImageReader, count: int, max_native_side: int) -> tuple[int, int] | None:
    def read_size(index: int) -> tuple[int, int] | None:
        image = read(index, max_native_side + 1)
        return None if image is None else (image.height, image.width)

    results = map_parallel(read_size, np.random.default_rng(0).permutation(count).tolist())
    sizes = list(itertools.islice(filter(None, results), _SIZE_SAMPLE_COUNT))
    return get_default_size(sizes, max_native_side) if sizes else None


def _has_color(rgba: np.ndarray) -> bool:
    tint = np.abs(rgba[..., :2].astype(np.int16) - rgba[..., 1:3])
    return bool(((tint > _GRAY_TOLERANCE) & (rgba[..., 3:] > 0)).any())


def _read_spool(
    spool: IO[bytes], size: tuple[int, int], block_size: int, channels: int
) -> Iterator[np.ndarray]:
    with spool:
        spool.seek(0)
        while content := spool.read(block_size * size[0] * size[1] * 4):
            rgba = np.frombuffer(content, np.uint8).reshape(-1, *size, 4)
            yield image_io.convert_channels(rgba, channels)
