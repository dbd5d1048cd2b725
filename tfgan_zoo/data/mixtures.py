"""Gaussian mixtures in the plane, on which dropped modes can be counted."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from tfgan_zoo.data.dataset import Dataset, Split, compute_digest


@dataclasses.dataclass(frozen=True)
class Mixture:
    centers: np.ndarray
    sigma: float

    def build_distribution(self) -> Any:
        """Return the mixture as a tensorflow-probability distribution."""
        from tensorflow_probability import distributions

        return distributions.MixtureSameFamily(
            distributions.Categorical(logits=np.zeros(len(self.centers), np.float32)),
            distributions.MultivariateNormalDiag(
                np.float32(self.centers), np.full(2, self.sigma, np.float32)
            ),
        )

    def find_nearest_mode(self, points: np.ndarray) -> np.ndarray:
        return np.square(points[:, None] - self.centers).sum(axis=2).argmin(axis=1)

    def load_split(self, split: Split) -> Dataset:
        count, seed = {"train": (100_000, (0, 0)), "test": (10_000, (0, 1))}[split]
        points = self.build_distribution().sample(count, seed=seed).numpy()
        names = tuple(map(str, range(len(self.centers))))
        # The last bits of a sample vary with the processor, so the parameters identify the data.
        parameters = np.append(self.centers.round(6), [self.sigma, count])
        return Dataset(
            points,
            self.find_nearest_mode(points).astype(np.int32),
            names,
            compute_digest(parameters),
        )


_ANGLES = np.arange(8) * np.pi / 4
MIXTURES = {
    "ring8": Mixture(np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1), 0.01),
    "grid25": Mixture(np.array(list(itertools.product(range(-4, 5, 2), repeat=2)), float), 0.05),
}
