"""The result of an evaluation, as JSON or as a table."""

import dataclasses
from typing import Any

from tfgan_zoo.metrics.memorisation import Memorisation

TITLES = {
    "frechet_distance": "Fréchet distance",
    "kid": "KID",
    "precision": "precision",
    "recall": "recall",
    "density": "density",
    "coverage": "coverage",
    "inception_score": "Inception Score",
    "psnr": "PSNR",
    "ssim": "SSIM",
    "sliced_wasserstein": "sliced Wasserstein",
    "parzen": "Parzen log-likelihood",
    "parzen_sigma": "Parzen sigma",
    "modes": "modes",
    "high_quality": "high-quality fraction",
    "reverse_kl": "reverse KL",
    "mode_deviation": "deviation in a mode",
    "memorisation_near": "near a training image",
    "memorisation_copies": "copies of one",
    "memorisation_passes": "passes memorisation",
}
_VERDICTS = {True: "yes", False: "NO", None: "unknown"}


@dataclasses.dataclass
class Scores:
    split: str
    """Of the data set: "test", or "train" if it has no test split."""
    values: dict[str, Any] = dataclasses.field(default_factory=dict)
    methods: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    """For each value: its extractor, and how many samples and real examples it compared."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    memorisation: Memorisation | None = None

    def add_values(self, values: dict[str, Any], extractor: str, samples: int, real: int) -> None:
        for name, value in values.items():
            self.values[name] = value if isinstance(value, int | None) else float(value)
            self.methods[name] = {"extractor": extractor, "samples": samples, "real": real}

    def record(self) -> dict[str, Any]:
        return self.values | {
            "split": self.split,
            "methods": self.methods,
            "warnings": self.warnings,
        }

    def table(self) -> str:
        rows = [("score", "value", "extractor", "samples", "real")]
        for name in filter(self.values.__contains__, TITLES):
            value, method = self.values[name], self.methods[name]
            text = _VERDICTS[value] if isinstance(value, bool | None) else f"{value:.4g}"
            if (error := self.values.get(f"{name}_error")) is not None:
                text += f" ± {error:.2g}"
            counts = f"{method['samples']:,}", f"{method['real']:,}"
            rows.append((TITLES[name], text, method["extractor"], *counts))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows
        )
