"""Loading the inputs and targets of an image-to-image task."""

import dataclasses
import functools
import io
import re
import unicodedata
from pathlib import Path, PurePath

import numpy as np
from PIL import Image, ImageFilter

from tfgan_zoo import previews
from tfgan_zoo.config.options import format_value
from tfgan_zoo.config.variant_specs import Task, Values
from tfgan_zoo.data import cache, image_io, layout
from tfgan_zoo.data.dataset import UNLABELED, Dataset, ResizeOptions, Split
from tfgan_zoo.data.directories import FileCollection, open_collection
from tfgan_zoo.data.ingest import ingest_images
from tfgan_zoo.data.layout import PathParts
from tfgan_zoo.data.sources import Source, load_dataset
from tfgan_zoo.errors import ZooError
from tfgan_zoo.specs import ImageSpec

_DOMAIN_NAME = re.compile(r"(?:(?:train|test|val)[-_ ]?)?([ab])", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class _Side:
    """The files of the inputs or of the targets."""

    collection: FileCollection
    paths: list[PathParts]
    names: list[str]
    """What pairs a file with its partner."""
    half: int | None = None
    """0 or 1 for the left or right half of side-by-side files."""
    sizes: dict[int, tuple[int, int]] = dataclasses.field(default_factory=dict)
    """The width and height of each file that has been decoded."""


def load_translation_data(
    task: Task,
    source: Source,
    input_source: Source | None,
    split: Split,
    resize: ResizeOptions,
    direction: str | None = None,
    input_channels: int | None = None,
) -> Dataset:
    """Return the targets, with their `inputs`. Super-resolution computes its inputs later."""
    if task == "super_resolution":
        return _require_images(load_dataset(source, split, resize))
    sources = [x for x in (source, input_source) if x is not None]
    if direction and input_source is not None:
        raise ZooError(f"--direction={direction} applies only without --inputs")
    if all(map(_is_collection, sources)):
        targets, inputs = _load_files(task, sources, split, resize, direction, input_channels)
    elif input_source is None:
        raise ZooError("--inputs is required, unless --dataset is a directory or zip of both sides")
    else:
        targets = _require_images(load_dataset(source, split, resize))
        resize = ResizeOptions(targets.examples.shape[1:3], input_channels, resize.fit)
        inputs = _require_images(load_dataset(input_source, split, resize))
        if task == "paired":
            _validate_array_pairs(source, input_source, split)
    return dataclasses.replace(targets, inputs=inputs)


def load_training_pairs(
    task: Task,
    source: Source,
    input_source: Source | None,
    resize: ResizeOptions,
    values: Values,
    input_channels: int | None,
) -> Dataset:
    """Load at a size that the U-Net's stride divides, and for two directions at equal channels."""
    direction, multiple = (
        values.get("direction"),
        2 * values["scale"] if task == "super_resolution" else 16,
    )
    if resize.size and any(side % multiple for side in resize.size):
        raise ZooError(f"--image_size={format_value(resize.size)} must be a multiple of {multiple}")
    dataset = load_translation_data(
        task, source, input_source, "train", resize, direction, input_channels
    )
    height, width, channels = dataset.spec.shape
    if task == "unpaired" and dataset.inputs:
        channels = input_channels = resize.channels or max(channels, dataset.inputs.spec.shape[2])
    size = (
        max(multiple, round(height / multiple) * multiple),
        max(multiple, round(width / multiple) * multiple),
    )
    if (*size, channels) == dataset.spec.shape and (
        not dataset.inputs or input_channels in (None, dataset.inputs.spec.shape[2])
    ):
        return dataset
    resize = ResizeOptions(size, channels, resize.fit)
    return load_translation_data(
        task, source, input_source, "train", resize, direction, input_channels
    )


def _is_collection(source: Source) -> bool:
    return isinstance(source, str | Path) and (
        Path(source).is_dir() or str(source).lower().endswith(".zip")
    )


def _require_images(dataset: Dataset) -> Dataset:
    if not isinstance(dataset.spec, ImageSpec):
        raise ZooError(f"image translation needs images, not {dataset.spec.describe()}")
    return dataset


def _validate_array_pairs(source: Source, input_source: Source, split: Split) -> None:
    targets, inputs = (load_dataset(x, split) for x in (source, input_source))
    if len(targets) != len(inputs) or targets.spec.shape[:2] != inputs.spec.shape[:2]:
        raise ZooError(f"--dataset has {targets.describe()}, but --inputs has {inputs.describe()}")


def _load_files(
    task: Task,
    sources: list[Source],
    split: Split,
    resize: ResizeOptions,
    direction: str | None,
    input_channels: int | None,
) -> tuple[Dataset, Dataset]:
    with (
        open_collection(Path(str(sources[0]))) as first,
        open_collection(Path(str(sources[-1]))) as last,
    ):
        if len(sources) == 2:
            sides = [
                _select_side(collection, _list_images(collection, split))
                for collection in (first, last)
            ]
        else:
            sides = _find_sides(task, first, split, direction)[:: 1 if direction == "BtoA" else -1]
        if task == "paired" and sides[0].half is None:
            sides = _match_pairs(*sides)
        datasets: list[Dataset] = []
        for index, side in enumerate(sides):
            key = first.root.resolve(), last.root.resolve(), task, split, direction, index
            partner = sides[0] if index and task == "paired" and side.half is None else None
            decode = functools.partial(_decode_side, side, partner, resize, task, direction)
            datasets.append(cache.load_cached(key, resize, first.stamp + last.stamp, decode))
            resize = ResizeOptions(datasets[0].examples.shape[1:3], input_channels, resize.fit)
        return datasets[0], datasets[1]


def _list_images(collection: FileCollection, split: Split) -> list[PathParts]:
    paths = [path for path in collection.paths if path[-1].lower().endswith(image_io.SUFFIXES)]
    if not paths:
        raise ZooError(f"{collection.root} holds no image files")
    return layout.select_split(paths, split)[0]


def _select_side(
    collection: FileCollection, paths: list[PathParts], half: int | None = None
) -> _Side:
    """A name is the path below the files' common directory, without its suffix."""
    depth = 0
    while all(len(path) > depth + 1 and path[depth] == paths[0][depth] for path in paths):
        depth += 1
    names = ("/".join((*path[depth:-1], PurePath(path[-1]).stem)) for path in paths)
    return _Side(collection, paths, [unicodedata.normalize("NFC", name) for name in names], half)


def _find_sides(
    task: Task, collection: FileCollection, split: Split, direction: str | None
) -> list[_Side]:
    """Return sides A and B: the directories trainA and trainB, or the halves of each file."""
    paths = _list_images(collection, split)
    domains: dict[str, list[PathParts]] = {"a": [], "b": []}
    for path in paths:
        for match in list(filter(None, map(_DOMAIN_NAME.fullmatch, path[:-1])))[:1]:
            domains[match[1].lower()].append(path)
    if all(domains.values()):
        return [_select_side(collection, domain) for domain in domains.values()]
    if task != "paired" and not direction:
        raise ZooError(
            f"{collection.root} has no trainA and trainB directories, so --inputs is required"
        )
    return [_select_side(collection, paths, half) for half in (0, 1)]


def _match_pairs(targets: _Side, inputs: _Side) -> list[_Side]:
    """Order both sides by name. pix2pix's own data sets end the names with _A and _B."""
    mappings = []
    for side in (targets, inputs):
        has_suffix = all(re.search("_[AB]$", name) for name in side.names)
        mapping: dict[str, PathParts] = {}
        for name, path in zip(side.names, side.paths, strict=True):
            if (other := mapping.setdefault(name[:-2] if has_suffix else name, path)) != path:
                raise ZooError(
                    f"{_format_path(side, path)} and {'/'.join(other)} have the same name"
                )
        mappings.append(mapping)
    for side, own, other_mapping in zip((targets, inputs), mappings, mappings[::-1], strict=True):
        if unmatched := sorted(own.keys() - other_mapping):
            more = f" and {len(unmatched) - 1:,} more files have" if unmatched[1:] else " has"
            raise ZooError(
                f"{_format_path(side, own[unmatched[0]])}{more} no partner of the same name"
            )
    names = sorted(mappings[0])
    return [
        _Side(side.collection, [mapping[name] for name in names], names)
        for side, mapping in zip((targets, inputs), mappings, strict=True)
    ]


def _format_path(side: _Side, path: PathParts) -> str:
    return str(side.collection.root.joinpath(*path))


def _decode_side(
    side: _Side,
    partner: _Side | None,
    resize: ResizeOptions,
    task: Task,
    direction: str | None,
    scratch: Path,
) -> cache.Decoded:
    errors: dict[PathParts, str] = {}

    def read_image(index: int, min_side: int) -> Image.Image | None:
        path = side.paths[index]
        if (image := side.collection.read_image(path, min_side, errors)) is None:
            if task == "paired":  # Skipping it would misalign all later pairs.
                raise ZooError(f"{_format_path(side, path)} is unreadable: {errors[path]}")
            return None
        width, height = side.sizes[index] = image.info["full_size"]
        if partner and (expected := partner.sizes.get(index, (width, height))) != (width, height):
            raise ZooError(
                f"{_format_path(side, path)} is {height}x{width}, but its partner "
                f"{_format_path(partner, partner.paths[index])} is {expected[1]}x{expected[0]}"
            )
        if side.half is None:
            return image
        if width % 2 or (width != 2 * height and not direction):
            raise ZooError(
                f"{_format_path(side, path)} is {height}x{width}, not two square images side by "
                "side; give --inputs, or --direction if the files are pairs of another shape"
            )
        left = side.half * (image.width - image.width // 2)
        return image.crop((left, 0, left + image.width // 2, image.height))

    blocks, indices = ingest_images(read_image, len(side.paths), resize, scratch)
    if not indices:
        raise ZooError(f"{side.collection.root} holds no readable images")
    warnings = [f"Skipped {'/'.join(path)}: {cause}" for path, cause in sorted(errors.items())]
    return cache.Decoded(blocks, np.full(len(indices), UNLABELED), (), warnings)


def get_inputs(dataset: Dataset, indices: np.ndarray, scale: int) -> np.ndarray:
    """Return the inputs for the targets at `indices`, without augmentation."""
    if dataset.inputs:
        return np.asarray(dataset.inputs.examples[indices % len(dataset.inputs)])
    return np.stack([downscale_image(image, scale) for image in dataset.examples[indices]])


def downscale_image(
    pixels: np.ndarray, scale: int, rng: np.random.Generator | None = None
) -> np.ndarray:
    """Return a bicubic low-resolution input. `rng` adds random blur, noise and JPEG compression."""
    image, (height, width, _) = previews.to_pillow(pixels), pixels.shape
    if rng:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.4 * scale)))
    result = np.atleast_3d(
        np.asarray(image.resize((width // scale, height // scale), Image.Resampling.BICUBIC))
    )
    if not rng:
        return result
    colors = result[..., :3] + rng.normal(0, rng.uniform(0, 8), result[..., :3].shape)
    image = previews.to_pillow(np.rint(colors).clip(0, 255).astype(np.uint8))
    image.save(buffer := io.BytesIO(), "JPEG", quality=int(rng.integers(40, 101)))
    return np.dstack([np.asarray(Image.open(buffer)), result[..., 3:]])
