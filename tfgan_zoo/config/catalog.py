"""The built-in names that commands accept, and their resolution against paths."""

from collections.abc import Collection
from pathlib import Path

from tfgan_zoo.errors import ZooError, make_unknown_name_error

BUILTIN_PREFIX, TFDS_PREFIX = "builtin:", "tfds:"
BUNDLED_DATASET = "fashion_mnist_10k"
_TFDS_SHORT_NAMES = ("mnist", "fashion_mnist", "cifar10")
DATASETS = {
    BUNDLED_DATASET: "10,000 Fashion-MNIST training images, bundled (the default)",
    **{name: f"short for tfds:{name}; downloads on first use" for name in _TFDS_SHORT_NAMES},
    "ring8": "points from 8 Gaussians on a circle",
    "grid25": "points from 25 Gaussians on a grid",
}
BACKBONES = {
    "resnet18": ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "inception_v3": ("timm/inception_v3.tv_in1k", "393d84cc85c467d8fbc0dc81a65c04e87a32572c"),
    "dinov2": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
}
"""The Hugging Face repository and pinned revision of each pretrained feature network."""
METRICS = ("features", "pairs", "sliced_wasserstein", "parzen", "modes", "memorisation")
FORMAT_FILES = {
    "saved_model": "saved_model",
    "tflite": "generator.tflite",
    "tflite_float16": "generator_float16.tflite",
    "tflite_int8": "generator_int8.tflite",
    "web": "web",
}
INVERSE_DIRECTORY = "inverse"
DEFAULT_FORMATS = ("saved_model", "tflite", "tflite_int8")


def get_resource_directory(name: str) -> Path:
    """Locate a top-level directory of the repository, which a wheel holds inside the package."""
    package = Path(__file__).parent.parent
    installed = package / "_shipped" / name
    return installed if installed.is_dir() else package.parent / name


def select_extractor(backbones: Collection[str | None]) -> str:
    """Return the default extractor for models that were trained on the features of `backbones`."""
    return "dinov2" if "resnet18" in backbones else "resnet18"


def list_presets() -> dict[str, Path]:
    paths = sorted(get_resource_directory("zoo_configs").glob("*.yaml"))
    return {path.stem: path for path in paths}


def list_pretrained() -> dict[str, Path]:
    root = get_resource_directory("export") / "pretrained"
    directories = (path.parent for path in sorted(root.glob("*/*/model.json")))
    return {directory.relative_to(root).as_posix(): directory for directory in directories}


def resolve_name(kind: str, value: str | Path, names: Collection[str] = ()) -> str | Path:
    """Return one of the built-in `names`, or an existing `Path`. A value that is both is an error.

    `builtin:NAME` always means the name, and `./NAME` or a `Path` object always means the path.
    """
    path = Path(value).expanduser()
    if isinstance(value, str) and (name := value.removeprefix(BUILTIN_PREFIX)) in names:
        if name == value and path.exists():
            raise ZooError(
                f"{value!r} is both a built-in {kind} and a path in the working directory; "
                f"write {BUILTIN_PREFIX}{value} or ./{value}"
            )
        return name
    if value and path.exists():
        return path
    if names and not path.suffix and len(path.parts) < 2:
        raise make_unknown_name_error(f"{kind} or path", str(value), names)
    raise ZooError(f"the {kind} {path} does not exist")


def resolve_dataset(value: str | Path) -> str:
    """Return the canonical form of a data source: a built-in name, `tfds:NAME` or a full path."""
    if isinstance(value, str) and value.startswith(TFDS_PREFIX):
        return value
    source = resolve_name("data set", value, DATASETS)
    if isinstance(source, Path):
        return str(source.resolve())
    return TFDS_PREFIX + source if source in _TFDS_SHORT_NAMES else source


def resolve_model(value: str | Path) -> Path:
    pretrained = list_pretrained()
    source = resolve_name("model", value, pretrained)
    return source if isinstance(source, Path) else pretrained[source]
