"""Scoring a generator, or a set of examples, against a data set."""

import dataclasses
import functools
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfgan_zoo.config import catalog
from tfgan_zoo.data import image_io
from tfgan_zoo.data.dataset import Dataset, ResizeOptions
from tfgan_zoo.data.indices import SplitIndices, iterate_blocks, split_indices, subsample_indices
from tfgan_zoo.data.mixtures import MIXTURES
from tfgan_zoo.data.sources import Source, load_dataset, resolve_source
from tfgan_zoo.data.translation import get_inputs, load_translation_data
from tfgan_zoo.errors import ZooError, make_unknown_name_error
from tfgan_zoo.evaluation.scores import Scores
from tfgan_zoo.metrics import distances, modes, parzen, perceptual, sliced
from tfgan_zoo.metrics.memorisation import MemorisationTest
from tfgan_zoo.progress import track_progress
from tfgan_zoo.serving.loading import load
from tfgan_zoo.serving.sampler import Sampler
from tfgan_zoo.serving.translator import Translator
from tfgan_zoo.specs import DataSpec, ImageSpec
from tfgan_zoo.storage.metadata import ModelMetadata

if TYPE_CHECKING:
    from tfgan_zoo.metrics.extractors import Extractor

MAX_COUNT = 200_000
_MIN_RELIABLE_COUNT = 2000
_DEFAULT_COUNTS = {"dinov2": _MIN_RELIABLE_COUNT}
_MAX_PARZEN_VALUES, _PARZEN_VALIDATION_COUNT = 3072, 1000
_MAX_MEMORISATION_VALUES = 2**28


def score(
    dataset: Any,
    model: Any = None,
    samples: Any = None,
    extractor: str | None = None,
    metrics: Sequence[str] | None = None,
    count: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    inputs: Any = None,
) -> Scores:
    """Do what `python -m tfgan_zoo.evaluate` does, with its flags as keywords.

    `dataset`, `inputs` and `samples` also take arrays. `model` also takes what `load` or `run`
    returns, a Keras generator, or a variant.
    """
    if (model is None) == (samples is None):
        raise ZooError("give either --model or --samples")
    validate_request(extractor, metrics, count)
    source = resolve_source(dataset)
    if isinstance(model, np.ndarray):
        model, samples = None, model
    sampler: Any = None if model is None else _create_sampler(model, source)
    examples = None if sampler else load_dataset(resolve_source(samples))
    spec = examples.spec if examples else sampler.metadata.spec
    training = sampler.metadata.training if sampler else {}
    extractor = extractor or catalog.select_extractor([training.get("backbone")])
    count = min(count or _DEFAULT_COUNTS.get(extractor, 10_000), len(examples or range(MAX_COUNT)))
    if isinstance(sampler, Translator):
        input_source = None if inputs is None else resolve_source(inputs)
        train, test = load_translation_splits(source, input_source, sampler.metadata)
        count, is_training_data = min(count, len(test.inputs or test)), True
    elif inputs is not None:
        raise ZooError("--inputs needs a --model that translates images")
    else:
        train, test, is_training_data = load_real_data(source, spec, training)
    split = split_indices(train, (training.get("held_out") or 0) if is_training_data else 0)
    names = _select_metrics(metrics, extractor, spec, source, training.get("task", "generation"))
    network = None
    if "features" in names and isinstance(spec, ImageSpec):
        network = load_extractor(extractor)
        network = dataclasses.replace(network, batch_size=batch_size or network.batch_size)
    if min(count, len(test)) < 2:
        raise ZooError(
            f"scores need at least 2 samples and 2 real examples, not {count} and {len(test)}"
        )
    if examples:
        batches = iterate_blocks(examples.examples, subsample_indices(len(examples), count))
    elif isinstance(sampler, Translator):
        batches = track_progress(_translate_inputs(sampler, test, count), count, "Translating")
    else:
        batches = track_progress(sampler.stream_samples(count, seed), count, "Sampling", "samples")
    with tempfile.TemporaryFile() as file:  # Large images would not fit in memory.
        file.writelines(_match_channels(batch, test.spec).tobytes() for batch in batches)
        file.flush()
        fake = np.memmap(file, spec.dtype, "r", shape=(count, *test.spec.shape))
        if fake.dtype.kind == "f" and not np.isfinite(fake).all():
            raise ZooError("the generator returns points that are not finite")
        evaluation = _Evaluation(source, train, split, test, fake, network, is_training_data)
        scores = evaluation.compute_scores(names)
    if network and extractor == training.get("backbone"):
        scores.warnings.append(f"{extractor} was in this model's loss, so it overrates the model.")
    return scores


def validate_request(
    extractor: str | None, metrics: Sequence[str] | None, count: int | None
) -> None:
    if extractor not in (None, "none"):
        catalog.resolve_name("extractor", extractor, catalog.BACKBONES)
    for name in metrics or ():
        if name not in catalog.METRICS:
            raise make_unknown_name_error("metric", name, catalog.METRICS)
    if count is not None and not 2 <= count <= MAX_COUNT:
        raise ZooError(f"--count must be between 2 and {MAX_COUNT:,}, not {count:,}")


def load_extractor(name: str) -> Extractor:
    from tfgan_zoo.metrics import extractors

    return extractors.load_extractor(name)


def load_real_data(
    source: Source, spec: DataSpec, training: dict[str, Any]
) -> tuple[Dataset, Dataset, bool]:
    """Return both splits at the samples' size, and whether the model may have trained on them.

    Real images lose their colour only if the model was trained on their grey version.
    """
    resize = ResizeOptions()
    if isinstance(spec, ImageSpec):
        resize = ResizeOptions(spec.size, spec.channels, training.get("fit", "crop"))
    train, digest = load_dataset(source, "train", resize), training.get("data", {}).get("values")
    if train.spec != spec:
        raise ZooError(f"{spec.describe()} cannot be scored on {train.spec.describe()}")
    is_training_data = digest in (None, train.digest)
    if resize.channels == 1 and digest != train.digest:
        train = load_dataset(source, "train", dataclasses.replace(resize, channels=None))
        resize = dataclasses.replace(resize, channels=train.spec.shape[2])
    return train, load_dataset(source, "test", resize), is_training_data


def load_translation_splits(
    source: Source, input_source: Source | None, metadata: ModelMetadata
) -> list[Dataset]:
    """Return the training and test targets, with their inputs, as the translator reads them."""
    training, (height, width, channels) = metadata.training, metadata.shape
    resize = ResizeOptions((height, width), channels, training["fit"])
    direction = None if input_source is not None else training.get("direction")
    splits = []
    for split in ("train", "test"):
        arguments: Any = source, input_source, split, resize, direction, metadata.inputs[0].shape[2]
        dataset = load_translation_data(training["task"], *arguments)
        if training.get("is_inverse") and dataset.inputs:
            dataset = dataclasses.replace(dataset.inputs, inputs=dataset)
        splits.append(dataset)
    return splits


def _translate_inputs(translator: Translator, test: Dataset, count: int) -> Iterator[np.ndarray]:
    indices, scale = (
        subsample_indices(len(test.inputs or test), count),
        translator.metadata.translation["scale"],
    )
    images = (get_inputs(test, indices[[position]], scale)[0] for position in range(count))
    return (image[None] for image in translator.translate_each(images))


def _match_channels(batch: np.ndarray, spec: DataSpec) -> np.ndarray:
    if batch.shape[1:] == spec.shape:
        return batch
    rgba = np.concatenate([batch, batch, batch, np.full_like(batch, 255)], axis=3)
    return image_io.convert_channels(rgba, spec.shape[2])


def _create_sampler(model: Any, source: Source) -> Any:
    model = getattr(model, "workdir", model)
    if isinstance(model, str | os.PathLike):
        return load(model if isinstance(model, str) else Path(model))
    if isinstance(model, Sampler | Translator):
        return model
    from tfgan_zoo.serving.export import wrap_generator
    from tfgan_zoo.variants.batches import get_latent_size

    if not (latent_size := get_latent_size(model)):
        raise ZooError(
            f"model must be a path, a loaded model or have a keras.Input, not {model!r:.80}"
        )
    class_count = getattr(model, "classes", 0) or getattr(
        getattr(model, "architecture", None), "classes", 0
    )
    if len(getattr(model, "inputs", ())) > 1:
        class_count = len(load_dataset(source).class_names)
    generator = model.averaged_generator() if hasattr(model, "averaged_generator") else model
    return wrap_generator(
        generator, latent_size, list(map(str, range(class_count)))
    ).create_sampler()


def _select_metrics(
    requested: Sequence[str] | None, extractor: str, spec: DataSpec, source: Source, task: str
) -> list[str]:
    requirements = {
        "features": extractor == "none" and isinstance(spec, ImageSpec) and "an --extractor",
        "parzen": spec.value_count > _MAX_PARZEN_VALUES
        and f"at most {_MAX_PARZEN_VALUES:,} values",
    }
    requirements |= {name: "images" for name in catalog.METRICS if name not in spec.metrics}
    requirements["modes"] = (
        not (isinstance(source, str) and source in MIXTURES)
        and f"--dataset={' or '.join(MIXTURES)}"
    )
    requirements["pairs"] = task in ("generation", "unpaired") and "a translator of paired images"
    if task != "generation":
        requirements |= dict.fromkeys(("parzen", "memorisation"), "a generator of latents")
    for name in filter(requirements.get, requested or ()):
        raise ZooError(f"the metric {name} needs {requirements[name]}")
    return [name for name in requested or catalog.METRICS if not requirements.get(name)]


@dataclasses.dataclass
class _Evaluation:
    source: Source
    train: Dataset
    split: SplitIndices
    test: Dataset
    fake: np.ndarray
    extractor: Extractor | None
    is_training_data: bool

    @functools.cached_property
    def real_indices(self) -> np.ndarray:
        return subsample_indices(len(self.test), max(len(self.fake), 10_000))

    @property
    def has_test_split(self) -> bool:
        return self.test.digest != self.train.digest

    def compute_scores(self, names: list[str]) -> Scores:
        scores = Scores("test" if self.has_test_split else "train")
        for name in names:
            getattr(self, f"_add_{name}")(scores)
        if (count := min(len(self.fake), len(self.real_indices))) < _MIN_RELIABLE_COUNT:
            scores.warnings.append(
                f"{count:,} examples are too few to trust: under {_MIN_RELIABLE_COUNT:,}, "
                "distances are noisy and all but KID are too high. Compare only at equal counts."
            )
        if not self.has_test_split and self.is_training_data:
            scores.warnings.append("The data has no test split, so copying it would score well.")
        return scores

    def _add_features(self, scores: Scores) -> None:
        if self.extractor:
            real = self.extractor.get_cached_features(self.test, self.real_indices)
            outputs = self.extractor.extract(
                self.fake, np.arange(len(self.fake)), "Sample features"
            )
        else:
            real, outputs = self.test.examples[self.real_indices], {"features": np.array(self.fake)}
        fake, name = outputs["features"], self.extractor.name if self.extractor else "none"
        values = {"frechet_distance": distances.compute_frechet_distance(real, fake)}
        values["kid"], values["kid_error"] = distances.compute_kernel_distance(real, fake)
        scores.add_values(
            values | distances.compute_manifold_scores(real, fake), name, len(fake), len(real)
        )
        if "logits" in outputs:  # Without shuffling, each split of a sorted set has one class.
            logits = np.random.default_rng(0).permutation(outputs["logits"])
            mean, stddev = distances.compute_inception_score(logits)
            scores.add_values(
                {"inception_score": mean, "inception_score_error": stddev}, name, len(fake), 0
            )

    def _add_sliced_wasserstein(self, scores: Scores) -> None:
        value = sliced.compute_sliced_wasserstein(self.test.examples, self.fake)
        counts = map(sliced.count_used_examples, (self.fake, self.test.examples))
        scores.add_values({"sliced_wasserstein": value}, "none", *counts)

    def _add_pairs(self, scores: Scores) -> None:
        targets = iterate_blocks(
            self.test.examples, subsample_indices(len(self.test), len(self.fake))
        )
        results = [
            (perceptual.compute_psnr(*pair), perceptual.compute_ssim(*pair))
            for pair in zip(iterate_blocks(self.fake), targets, strict=True)
        ]
        values = dict(zip(("psnr", "ssim"), np.hstack(results).mean(axis=1), strict=True))
        scores.add_values(values, "none", len(self.fake), len(self.fake))

    def _add_parzen(self, scores: Scores) -> None:
        indices = self.split.held_out if len(self.split.held_out) else self.split.training
        validation = self.train.examples[
            indices[subsample_indices(len(indices), _PARZEN_VALIDATION_COUNT)]
        ]
        values = parzen.compute_parzen(self.fake, validation, self.test.examples[self.real_indices])
        scores.add_values(values, "none", len(self.fake), len(self.real_indices))

    def _add_modes(self, scores: Scores) -> None:
        values = modes.compute_mode_coverage(self.fake, MIXTURES[str(self.source)])
        scores.add_values(values, "none", min(len(self.fake), modes.SAMPLE_COUNT), 0)

    def _add_memorisation(self, scores: Scores) -> None:
        count = int(np.clip(_MAX_MEMORISATION_VALUES // self.fake[0].size, 64, _MIN_RELIABLE_COUNT))
        unseen = (
            self.test.examples[subsample_indices(len(self.test), count)]
            if self.has_test_split
            else None
        )
        fake = self.fake[subsample_indices(len(self.fake), count)]
        test = MemorisationTest(self.train.examples, self.split.training, unseen, len(fake))
        scores.memorisation = result = test.check_samples(fake)
        values = result.get_metrics()
        if not result.passes:
            scores.warnings.append(f"The samples may copy the training data. {result.describe()}")
        elif not self.is_training_data:
            values["memorisation_passes"] = None
            scores.warnings.append(
                "--dataset is not the data that the model was trained on, "
                "so it cannot show that the model copies none of that data."
            )
        scores.add_values(values, "none", len(fake), len(self.split.training))
