"""model.json: the inputs, outputs and verification results of an exported generator."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tfgan_zoo.config.catalog import FORMAT_FILES
from tfgan_zoo.errors import ZooError, make_unknown_name_error
from tfgan_zoo.specs import DataSpec, create_data_spec
from tfgan_zoo.storage import files

METADATA_FILE = "model.json"
SAVED_MODEL_METADATA_FILE = f"assets.extra/{METADATA_FILE}"


@dataclasses.dataclass(frozen=True)
class TensorSpec:
    name: str
    shape: tuple[Any, ...]
    """Without the batch axis. None stands for any length."""
    dtype: str = "float32"


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    inputs: tuple[TensorSpec, ...]
    shape: tuple[int, ...]
    """The shape of one output: (H, W, C), or (d,) for points."""
    class_names: tuple[str, ...] = ()
    """Empty unless the generator takes labels."""
    network: dict[str, Any] | None = None
    """The `Architecture` that rebuilds a built-in generator."""
    training: dict[str, Any] = dataclasses.field(default_factory=dict)
    files: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    """Each exported file's size, error and latency."""
    translation: dict[str, int] = dataclasses.field(default_factory=dict)
    """For a translator: its `scale`, the `stride` that input sides are multiples of, the `margin`
    that covers its receptive field, and `has_inverse`. Its `shape` is the one it was trained at."""

    directions: list[list[float]] = dataclasses.field(default_factory=list)
    """The principal directions in the latent space, as unit vectors."""

    @property
    def spec(self) -> DataSpec:
        return create_data_spec(self.shape)

    @property
    def latent_size(self) -> int:
        return next((spec.shape[0] for spec in self.inputs if spec.name == "latents"), 0)

    def encode(self) -> bytes:
        shape = (None, None, self.shape[2]) if self.translation else self.shape
        derived = {
            "latent_size": self.latent_size,
            "output": self.spec.name,
            "output_range": self.spec.output_range,
            "outputs": [dataclasses.asdict(TensorSpec(self.spec.name, shape))],
        }
        return files.encode_record("model", derived | dataclasses.asdict(self))

    @classmethod
    def decode(cls, content: bytes, path: Path) -> ModelMetadata:
        record = files.decode_record("model", content, path)
        try:
            inputs = (
                TensorSpec(x["name"], tuple(x["shape"]), x["dtype"]) for x in record["inputs"]
            )
            tuples: Any = map(tuple, (inputs, record["shape"], record["class_names"]))
            return cls(
                *tuples,
                *(
                    record[name]
                    for name in ("network", "training", "files", "translation", "directions")
                ),
            )
        except (KeyError, TypeError) as error:
            raise ZooError(f"{path} is corrupt: {error!r}") from error

    @classmethod
    def read(cls, path: Path) -> ModelMetadata:
        return cls.decode(path.read_bytes(), path)


def build_generator_metadata(
    latent_size: int, shape: Sequence[int], class_names: Sequence[str] = (), **fields: Any
) -> ModelMetadata:
    inputs = [TensorSpec("latents", (latent_size,))]
    inputs += [TensorSpec("labels", (), "int32")] * bool(len(class_names))
    shape = create_data_spec(shape).shape
    return ModelMetadata(tuple(inputs), shape, tuple(map(str, class_names)), **fields)


def validate_formats(formats: Iterable[str]) -> None:
    for name in formats:
        if name not in FORMAT_FILES:
            raise make_unknown_name_error("format", name, FORMAT_FILES)


def describe_export(directory: Path, metadata: ModelMetadata) -> str:
    return "\n".join(
        f"{directory / name}  ({result['bytes'] / 1e6:.2f} MB, {result['psnr']:.0f} dB PSNR, "
        f"{result['milliseconds_per_sample']:.2g} ms a sample)"
        for name, result in metadata.files.items()
    )
