"""Translating images of any size with a fully convolutional generator, in overlapping tiles."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np
from PIL import Image

from tfgan_zoo import previews
from tfgan_zoo.errors import ZooError
from tfgan_zoo.parallel import map_parallel
from tfgan_zoo.progress import track_progress
from tfgan_zoo.storage.metadata import ModelMetadata

MAX_OUTPUT_PIXELS = 2**28
_MAX_TILE_OUTPUT_SIDE = 1024
_VERIFICATION_DISC_COUNT = 100


@dataclasses.dataclass(frozen=True)
class Translator:
    """A trained image-to-image generator."""

    metadata: ModelMetadata
    runtime: Callable[..., np.ndarray]
    """Maps float32 `inputs` in [0, 1], whose sides are multiples of the stride, to images."""
    thread_count: int = 1

    def translate(self, images: Any) -> Any:
        """Translate uint8 images (N, H, W, C), one image (H, W, C), or a list of any sizes.

        Each output has its input's height and width, times the model's scale.
        """
        if isinstance(images, list | tuple):
            return list(self.translate_each(images))
        images = np.asarray(images) if not isinstance(images, Image.Image) else images
        is_single = (
            isinstance(images, Image.Image)
            or images.ndim == 2
            or (images.ndim == 3 and images.shape[2] <= 4)
        )
        if is_single:
            return self.translate_image(images)
        return np.stack(list(self.translate_each(to_uint8_images(images))))

    def translate_each(self, images: Iterable[Any]) -> Iterable[np.ndarray]:
        """Small images run in parallel. A large one's tiles do so too."""
        return map_parallel(self.translate_image, images, self.thread_count)

    def translate_image(self, image: Any) -> np.ndarray:
        pixels, geometry = self._convert_input(image), self.metadata.translation
        scale, stride, margin = geometry["scale"], geometry["stride"], geometry["margin"]
        height, width, _ = pixels.shape
        if height * width * scale**2 > MAX_OUTPUT_PIXELS:
            raise ZooError(
                f"the {height}x{width} input would give over {MAX_OUTPUT_PIXELS:,} pixels"
            )
        # The margin covers the receptive field, so tiles give the result of one whole pass.
        step = max(_MAX_TILE_OUTPUT_SIDE // scale, 4 * margin) - 2 * margin
        output = np.empty((height * scale, width * scale, self.metadata.shape[2]), np.uint8)

        def translate_tile(offset: tuple[int, int]) -> list[None]:
            top, left = (max(start - margin, 0) for start in offset)
            tile = pixels[top : offset[0] + step + margin, left : offset[1] + step + margin]
            padding = [(0, -side % stride) for side in tile.shape[:2]] + [(0, 0)]
            inputs = np.pad(tile, padding, "edge")[None] / np.float32(255)
            (result,) = self.runtime(inputs=inputs)
            row, column, size = offset[0] * scale, offset[1] * scale, step * scale
            target = output[row : row + size, column : column + size]
            result = result[row - top * scale :, column - left * scale :][
                : len(target), : target.shape[1]
            ]
            target[:] = self.metadata.spec.to_output_dtype(result)
            return [None]

        offsets = list(itertools.product(range(0, height, step), range(0, width, step)))
        for _ in track_progress(
            map_parallel(translate_tile, offsets, self.thread_count),
            len(offsets),
            "Translating",
            "tiles",
        ):
            pass
        return output

    def _convert_input(self, image: Any) -> np.ndarray:
        channels = self.metadata.inputs[0].shape[2]
        if not isinstance(image, Image.Image):
            (pixels,) = to_uint8_images(np.atleast_3d(image)[None])
            if pixels.shape[2] == channels != 4:
                return pixels
            image = previews.to_pillow(pixels)
        if (image.mode, channels) in (("RGB", 3), ("L", 1)):
            return np.atleast_3d(image)
        from tfgan_zoo.data.image_io import convert_channels

        return convert_channels(np.asarray(image.convert("RGBA"))[None], channels)[0]

    def make_inputs(self, count: int, seed: int) -> dict[str, np.ndarray]:
        """Return synthetic inputs for verification: shaded discs of all sizes that occlude each
        other, which have the edges and the power spectrum of photographs."""
        size = np.array(self.metadata.shape[:2]) // self.metadata.translation["scale"]
        height, width = size + -size % self.metadata.translation["stride"]
        rng, channels = np.random.default_rng(seed), self.metadata.inputs[0].shape[2]
        images = np.full((count, height, width, channels), 0.5, np.float32)
        y, x = np.mgrid[:height, :width] / max(height, width)
        for image, rank in itertools.product(images, range(1, _VERIFICATION_DISC_COUNT)):
            mask = np.hypot(y - rng.random(), x - rng.random()) < 0.7 * rank**-0.6
            image[mask] = rng.uniform(0.1, 0.7) + 0.2 * rng.random(channels) + 0.1 * y[mask, None]
        return {"inputs": images}

    def sample(self, *_: Any, **__: Any) -> NoReturn:
        raise ZooError("this model translates images; use translate in place of sample")


def to_uint8_images(images: np.ndarray) -> np.ndarray:
    """Apply the rules for a data set's arrays: any channel layout, and any unambiguous range."""
    if (
        images.dtype == np.uint8
        and images.ndim == 4
        and images.shape[3] in (1, 3, 4)
        and images.size
    ):
        return images
    from tfgan_zoo.data import arrays

    if images.dtype.kind not in "buif" or images.ndim not in (3, 4) or not images.size:
        raise ZooError(f"expected images of shape (N, H, W, C), not {images.dtype} {images.shape}")
    images = arrays.to_channels_last(images)
    return arrays.to_uint8(
        images, arrays.infer_value_range(images.dtype, *arrays.compute_extremes(images))
    )
