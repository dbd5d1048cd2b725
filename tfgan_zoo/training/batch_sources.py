"""Training batches as a function of their position in an endless stream, so resuming is exact."""

import functools
from collections.abc import Callable

import numpy as np

from tfgan_zoo.config.settings import Settings
from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.data.indices import ShuffledIndexSampler
from tfgan_zoo.data.translation import downscale_image

type Batch = dict[str, np.ndarray]

_INITIAL_WINDOW_SIZE, _BLOCK_SIZE = 256, 16
_DRAWS_PER_NEW_IMAGE, _MAX_CACHED_IMAGES = 4, 4096
_MAX_CROP_FRACTION = 1 / 16


class BatchSource:
    """Passes through the training examples in a new order each epoch."""

    def __init__(self, dataset: Dataset, indices: np.ndarray, settings: Settings) -> None:
        self.dataset, self.indices, self.settings = dataset, indices, settings
        self._sampler = ShuffledIndexSampler(indices, settings.seed)

    def get_batch(self, start: int, count: int) -> Batch:
        return self.dataset.get_batch(self._sampler.get_indices(start, count))


class FeatureBatchSource(BatchSource):
    """Adds each image's frozen features, from a cache of bounded size.

    Computing them costs a third of a training step. So batches come from a window of images that
    grows, and then slides, by one image for every `_DRAWS_PER_NEW_IMAGE` that are drawn.
    """

    def __init__(
        self,
        dataset: Dataset,
        indices: np.ndarray,
        settings: Settings,
        compute_vectors: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        super().__init__(dataset, indices, settings)
        self._order = self._sampler.get_indices(0, len(indices))

        # Fixed blocks make a vector independent of the batch in which it was first needed.
        @functools.lru_cache(_MAX_CACHED_IMAGES // _BLOCK_SIZE + 16)
        def get_block(index: int) -> np.ndarray:
            block = self._order[index * _BLOCK_SIZE : (index + 1) * _BLOCK_SIZE]
            return compute_vectors(dataset.examples[block])

        self._get_block = get_block

    def get_batch(self, start: int, count: int) -> Batch:
        stream_positions = np.arange(start, start + count)
        window_ends = _INITIAL_WINDOW_SIZE + stream_positions // _DRAWS_PER_NEW_IMAGE
        window_sizes = window_ends.clip(max=min(_MAX_CACHED_IMAGES, len(self._order)))
        uniforms = [
            np.random.default_rng([self.settings.seed, 1, int(x)]).random()
            for x in stream_positions
        ]
        positions = (window_ends - 1 - (window_sizes * uniforms).astype(int)) % len(self._order)
        blocks, offsets = np.divmod(positions, _BLOCK_SIZE)
        vectors = [
            self._get_block(block)[offset]
            for block, offset in zip(blocks.tolist(), offsets, strict=True)
        ]
        return self.dataset.get_batch(self._order[positions]) | {"real_features": np.stack(vectors)}


class TranslationBatchSource(BatchSource):
    """Adds `inputs`. An example's two images get the same random crop and horizontal flip."""

    def __init__(
        self, dataset: Dataset, indices: np.ndarray, settings: Settings, is_paired: bool
    ) -> None:
        super().__init__(dataset, indices, settings)
        self._input_sampler = self._sampler
        if dataset.inputs and not is_paired:
            self._input_sampler = ShuffledIndexSampler(
                np.arange(len(dataset.inputs)), settings.seed + 1
            )

    def get_batch(self, start: int, count: int) -> Batch:
        indices = (
            sampler.get_indices(start, count) for sampler in (self._sampler, self._input_sampler)
        )
        examples = []
        for position, index, input_index in zip(range(start, start + count), *indices, strict=True):
            rng = np.random.default_rng([self.settings.seed, 2, position])
            rows, columns = (_sample_crop(side, rng) for side in self.dataset.spec.shape[:2])
            window = np.ix_(rows, columns[:: rng.choice((1, -1))])
            real = self.dataset.examples[index][window]
            if self.dataset.inputs:
                examples.append((self.dataset.inputs.examples[input_index][window], real))
            else:
                options = self.settings.variant_options
                examples.append(
                    (
                        downscale_image(
                            real, options["scale"], rng if options["degrade"] else None
                        ),
                        real,
                    )
                )
        inputs, targets = map(np.stack, zip(*examples, strict=True))
        return {"inputs": inputs, "real": targets}


def _sample_crop(side: int, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of a crop of the mirrored image, which keeps the image's scale."""
    limit = int(side * _MAX_CROP_FRACTION)
    return side - 1 - np.abs(side - 1 - np.abs(np.arange(side) + rng.integers(-limit, limit + 1)))
