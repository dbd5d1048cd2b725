"""Sampling from a trained generator, independently of its runtime."""

import collections
import dataclasses
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tfgan_zoo.errors import ZooError, make_unknown_name_error
from tfgan_zoo.latents import generate_labels, generate_latents
from tfgan_zoo.parallel import map_parallel
from tfgan_zoo.serving.translator import Translator
from tfgan_zoo.storage.metadata import ModelMetadata

type Labels = int | str | Sequence[int | str] | np.ndarray | None
type Runtime = Callable[..., np.ndarray]
"""Maps the model's inputs, by keyword, to its float32 output."""

_VALUES_PER_BATCH = 2**18


class ClassName(str):
    """A class name with its index, which stays unambiguous if names repeat or are numbers."""

    class_index: int

    def __new__(cls, name: str, class_index: int = 0) -> ClassName:
        instance = super().__new__(cls, name)
        instance.class_index = class_index
        return instance


@dataclasses.dataclass(frozen=True)
class Sampler:
    """A trained generator. It returns uint8 images (N, H, W, C), or float32 points (N, d)."""

    metadata: ModelMetadata
    runtime: Runtime
    thread_count: int = 1
    """The number of concurrent batches. TensorFlow parallelises within a single one."""

    @property
    def batch_size(self) -> int:
        return int(np.clip(_VALUES_PER_BATCH // self.metadata.spec.value_count, 1, 1024))

    def sample(
        self, count: int = 64, seed: int = 0, labels: Labels = None, truncation: float = 1.0
    ) -> np.ndarray:
        """Return the first `count` samples of `seed`.

        `labels` is one class for all samples or one for each, by name or number. Without it, a
        conditional generator draws classes uniformly from the seed. `truncation` scales latents.
        """
        batches, start = self.stream_samples(count, seed, labels, truncation), 0
        samples: np.ndarray = np.empty((count, *self.metadata.shape), self.metadata.spec.dtype)
        for batch in batches:
            samples[start : (start := start + len(batch))] = batch
        return samples

    def stream_samples(
        self, count: int, seed: int = 0, labels: Labels = None, truncation: float = 1.0
    ) -> Iterator[np.ndarray]:
        """Yield the samples of `sample` in batches of bounded size."""
        if count < 1:
            raise ZooError(f"count must be at least 1, not {count}")
        if not np.isfinite(truncation):
            raise ZooError(f"truncation must be finite, not {truncation}")
        indices, batch_size = self.resolve_labels(labels, count), self.batch_size

        def generate_batch(start: int) -> np.ndarray:
            inputs = self.make_inputs(min(batch_size, count - start), seed, start)
            inputs["latents"] *= np.float32(truncation)
            if indices is not None:
                inputs["labels"] = indices[start : start + batch_size].copy()
            return self.metadata.spec.to_output_dtype(self.runtime(**inputs))

        return map_parallel(generate_batch, range(0, count, batch_size), self.thread_count)

    def generate(self, latents: np.ndarray, labels: Labels = None) -> np.ndarray:
        """Return the samples of `latents`, which have shape (N, latent_size)."""
        batches = self.stream_floats(latents, labels)
        return np.concatenate(list(map(self.metadata.spec.to_output_dtype, batches)))

    def stream_floats(self, latents: np.ndarray, labels: Labels = None) -> Iterator[np.ndarray]:
        """Yield the samples of `generate` in batches, before images in [0, 1] are rounded."""
        inputs, batch_size = {"latents": self.validate_latents(latents)}, self.batch_size
        if (indices := self.resolve_labels(labels, len(latents))) is not None:
            inputs["labels"] = indices.copy()
        elif self.metadata.class_names:
            raise ZooError("this generator is conditional, so latents need labels")
        batches = [
            {name: array[start : start + batch_size] for name, array in inputs.items()}
            for start in range(0, len(latents), batch_size)
        ]
        return map_parallel(lambda batch: self.runtime(**batch), batches, self.thread_count)

    def validate_latents(self, latents: np.ndarray) -> np.ndarray:
        latents, size = np.asarray(latents, np.float32), self.metadata.latent_size
        if latents.shape[1:] != (size,) or not len(latents):
            raise ZooError(f"latents need shape (N, {size}), not {latents.shape}")
        if not np.isfinite(latents).all():
            raise ZooError("latents have values that are not finite")
        return latents

    def make_inputs(self, count: int, seed: int, start: int = 0) -> dict[str, np.ndarray]:
        """Return the runtime's inputs for samples `start` to `start + count - 1` of `seed`."""
        inputs = {"latents": generate_latents(seed, count, self.metadata.latent_size, start)}
        if class_count := len(self.metadata.class_names):
            inputs["labels"] = generate_labels(seed, count, class_count, start)
        return inputs

    def get_class_names(self, indices: Any) -> list[ClassName]:
        names = [ClassName(name, index) for index, name in enumerate(self.metadata.class_names)]
        return [names[index] for index in indices]

    def resolve_labels(self, labels: Labels, count: int) -> np.ndarray | None:
        """Convert names and numbers to `count` int32 class indices."""
        if labels is None:
            return None
        if not (names := self.metadata.class_names):
            raise ZooError("this generator takes no labels; train one with --conditional")
        candidates = collections.defaultdict(list)
        for index, name in enumerate(names):
            candidates[unicodedata.normalize("NFC", name)].append(index)
        for index in range(len(names)):  # A class whose name is a number takes precedence.
            candidates.setdefault(str(index), [index])

        def resolve_label(label: Any) -> int:
            if (
                isinstance(label, ClassName)
                and label in names[label.class_index : label.class_index + 1]
            ):
                return label.class_index
            if not (indices := candidates.get(unicodedata.normalize("NFC", str(label)))):
                error = make_unknown_name_error("class", str(label), names)
                raise ZooError(f"{error} (or a number from 0 to {len(names) - 1})")
            if len(indices) > 1:
                raise ZooError(f"the classes {indices} are all named {label!r}; give the number")
            return indices[0]

        values = np.asarray(labels, object)
        if values.ndim and values.size != count:
            raise ZooError(f"{values.size} labels were given for {count} samples")
        return np.broadcast_to(np.array(list(map(resolve_label, values.flat)), np.int32), count)

    def translate(self, *_: Any) -> NoReturn:
        raise ZooError("this model generates from latents; use sample in place of translate")


def wrap_runtime(metadata: ModelMetadata, runtime: Runtime, thread_count: int = 1) -> Any:
    """Return a `Translator` or a `Sampler`, as the model's inputs require."""
    return (Translator if metadata.translation else Sampler)(metadata, runtime, thread_count)
