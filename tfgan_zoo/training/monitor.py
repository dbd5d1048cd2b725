"""Validation during training: sample scores, critic metrics and the memorisation test."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tfgan_zoo import previews
from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.data.indices import SplitIndices, subsample_indices
from tfgan_zoo.data.translation import get_inputs
from tfgan_zoo.metrics import sliced
from tfgan_zoo.metrics.memorisation import Memorisation, MemorisationTest
from tfgan_zoo.specs import ImageSpec
from tfgan_zoo.variants.base import BaseGAN

MIN_AUGMENTATION_INTERVAL = 64
_FALLBACK_EXAMPLES, _PREVIEW_TRIPLES = 160, 12
_MEMORISATION_SAMPLES, _MAX_MEMORISATION_VALUES, _MAX_CONTINUOUSLY_TESTED = 256, 2**28, 1000


@dataclasses.dataclass
class Monitor:
    model: BaseGAN
    dataset: Dataset
    split: SplitIndices
    sampler: Any
    """Samples `ema_generator`."""
    ema_generator: object

    def __post_init__(self) -> None:
        training, held_out = self.split.training, self.split.held_out
        subset = training[subsample_indices(len(training), len(held_out) or _FALLBACK_EXAMPLES)]
        self.reference_indices = held_out if len(held_out) else subset
        self._profile = sliced.compute_profile(
            np.asarray(self.dataset.examples[self.reference_indices])
        )
        self._batches = [self.dataset.get_batch(indices) for indices in (subset, held_out)]
        self._validate, self._memorisation_test = None, None
        if (
            len(held_out)
            and hasattr(self.model, "compute_validation_metrics")
            and not self.model.feature_matching
        ):
            self._validate = tf.function(self.model.compute_validation_metrics, autograph=False)
        if isinstance(self.dataset.spec, ImageSpec) and self.model.latent_size:
            limit = _MAX_MEMORISATION_VALUES // self.dataset.spec.value_count
            indices, count = (
                training[subsample_indices(len(training), limit)],
                min(_MEMORISATION_SAMPLES, limit),
            )
            self._memorisation_test = MemorisationTest(self.dataset.examples, indices, None, count)
        self._memorisation: tuple[int, Memorisation] | None = None

    def get_augmentation_interval(self, steps_per_epoch: int) -> int:
        """Return the steps between updates of the augmentation probability, or 0 for never."""
        is_adaptive = self._validate and self.model.step_settings.augment == "adaptive"
        # A critic cannot overfit before it sees an example again.
        return max(MIN_AUGMENTATION_INTERVAL, steps_per_epoch) if is_adaptive else 0

    def compute_critic_metrics(self) -> dict[str, float]:
        if not self._validate:
            return {}
        metrics = {f"held_out_{n}": float(x) for n, x in self._validate(*self._batches).items()}
        if self.model.step_settings.augment == "adaptive":
            metrics["augment_probability"] = float(self.model.augmentation.probability.numpy())
        return metrics

    def evaluate(self, is_final: bool) -> tuple[np.ndarray, dict[str, float]]:
        """Return a preview's samples from the EMA generator, and the validation metrics."""
        self.model.averaged_generator(into=self.ema_generator)
        samples = self.generate_samples(
            max(self.dataset.spec.preview_count, len(self.reference_indices))
        )
        metrics = {
            "sliced_wasserstein": self.score_samples(samples)
        } | self.compute_critic_metrics()
        # Only a small set is memorised quickly, and only there is the test cheap.
        if self._memorisation_test and (is_final or len(self.dataset) <= _MAX_CONTINUOUSLY_TESTED):
            result = self.test_memorisation(None if is_final else samples)
            metrics["reveals_training_data"] = bool(result and result.reveals_training_data)
        return samples[: self.dataset.spec.preview_count], {
            n: x for n, x in metrics.items() if math.isfinite(x)
        }

    def generate_samples(self, count: int) -> np.ndarray:
        return self.sampler.sample(count)

    def render_preview(self, samples: np.ndarray, real: np.ndarray) -> Image.Image:
        return self.dataset.spec.render_preview(samples, real)

    def score_samples(self, samples: np.ndarray) -> float:
        """Return the sliced Wasserstein distance to the validation, or else training, examples."""
        return sliced.compute_profile_distance(self._profile, sliced.compute_profile(samples))

    def test_memorisation(self, samples: np.ndarray | None = None) -> Memorisation | None:
        """Test `samples`, or else new ones from `ema_generator`, whose result is cached."""
        if not self._memorisation_test:
            return None
        if samples is not None:
            return self._memorisation_test.check_samples(samples)
        step = int(self.model.step.numpy())
        if not self._memorisation or self._memorisation[0] != step:
            count = min(
                _MEMORISATION_SAMPLES,
                _MAX_MEMORISATION_VALUES // 16 // self.dataset.spec.value_count,
            )
            self._memorisation = (
                step,
                self._memorisation_test.check_samples(self.sampler.sample(max(count, 32))),
            )
        return self._memorisation[1]


class TranslationMonitor(Monitor):
    """Its samples are the translations of the validation inputs, or else of training inputs."""

    @functools.cached_property
    def inputs(self) -> np.ndarray:
        return get_inputs(
            self.dataset, self.reference_indices, self.sampler.metadata.translation["scale"]
        )

    def generate_samples(self, count: int) -> np.ndarray:
        """Return one output for each reference example, whatever the `count`."""
        batches = np.array_split(self.inputs / np.float32(255), -(-len(self.inputs) // 16))
        return np.concatenate(
            [self.dataset.spec.to_output_dtype(self.sampler.runtime(inputs=x)) for x in batches]
        )

    def render_preview(self, samples: np.ndarray, real: np.ndarray) -> Image.Image:
        """Each triple is an input, its output and a target, which is unrelated if unpaired."""
        targets = self.dataset.examples[self.reference_indices[:_PREVIEW_TRIPLES]]
        return previews.render_triples(
            self.inputs[:_PREVIEW_TRIPLES], samples[:_PREVIEW_TRIPLES], targets
        )
