"""assessment.json: whether a run's generator is usable, and what to do next."""

import dataclasses
from pathlib import Path

from tfgan_zoo.storage import files


@dataclasses.dataclass(frozen=True)
class Assessment:
    grade: str
    """One of "unusable", "rough" and "good"."""
    missing_modes: bool
    memorized: bool
    next_command: str
    advice: str
    distance: float | None
    """From held-out data, relative to the distance between real examples."""
    features: str
    missing_fraction: float
    """The fraction of real examples in the modes that the samples lack."""
    missing_classes: list[str]
    not_measured: list[str]

    def encode(self) -> bytes:
        return files.encode_record("assessment", dataclasses.asdict(self))

    @classmethod
    def read(cls, path: Path) -> Assessment | None:
        return (
            cls(**files.decode_record("assessment", path.read_bytes(), path))
            if path.exists()
            else None
        )

    def describe(self) -> list[str]:
        """Return the lines that precede `next_command`."""
        measure = (
            "" if self.distance is None else f" (distance {self.distance:.3f} in {self.features})"
        )
        lines = [f"Grade: {self.grade}{measure}."]
        if self.missing_classes:
            lines.append(f"Classes are missing: {', '.join(self.missing_classes)}.")
        elif self.missing_modes:
            lines.append(f"Modes are missing, with {self.missing_fraction:.0%} of the data.")
        if self.memorized:
            lines.append("Samples copy training images.")
        elif not self.missing_modes:
            lines.append("No missing modes or copies were found.")
        return [*lines, *(f"Not measured: {item}." for item in self.not_measured), self.advice]
