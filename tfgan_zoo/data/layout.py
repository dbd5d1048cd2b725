"""Interpreting the paths in an image collection: ignored files, splits and classes."""

import collections
import itertools
import json
import re
from collections.abc import Callable, Sequence

from tfgan_zoo.data.dataset import Split
from tfgan_zoo.data.image_io import SUFFIXES, BinaryFile
from tfgan_zoo.errors import ZooError

type PathParts = tuple[str, ...]

_IGNORED_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_SPLIT_NAME = re.compile(
    r"(?:(?P<prefix>.+)[-_ ])?"
    r"(?:(?P<train>train|training)|(?P<test>test|testing)|(?P<validation>val|valid|validation))"
    r"(?:[-_ ]?(?:set|data|images|imgs?|\d+|[ab]))?"
)
_UNLABELED_SPLIT = re.compile(r"(.+[-_ ])?(pred|prediction|unlabell?ed|unsupervised)s?")


def is_ignored_name(name: str) -> bool:
    return name.startswith(".") or name.lower() in _IGNORED_NAMES


def _classify_splits(names: set[str]) -> dict[str, str]:
    """Map sibling directories to splits, or return {} if they are classes.

    Splits need a training directory and another split with the same prefix, as in seg_train and
    seg_test. So weight_training and stress_test are classes, as is train beside bus and car.
    """
    matches = {name: match for name in names if (match := _SPLIT_NAME.fullmatch(name.lower()))}
    for first, second in itertools.permutations(matches.values(), 2):
        prefixes = {first["prefix"], second["prefix"]}
        is_pair = len(prefixes) == 1 or (None in prefixes and len(matches) == len(names))
        if first["train"] and not second["train"] and is_pair:
            return {name: str(match.lastgroup) for name, match in matches.items()}
    return {}


def _find_splits(paths: Sequence[PathParts]) -> dict[PathParts, dict[str, str | None]]:
    """Map each directory that holds splits to the split, if any, of each subdirectory."""
    children: dict[PathParts, set[str]] = collections.defaultdict(set)
    for directory in {path[:-1] for path in paths}:
        for depth, name in enumerate(directory):
            children[directory[:depth]].add(name)
    return {
        parent: {name: splits.get(name) for name in sorted(names)}
        for parent, names in children.items()
        if (splits := _classify_splits(names))
    }


def has_splits(paths: Sequence[PathParts]) -> bool:
    return bool(_find_splits(paths))


def select_split(paths: Sequence[PathParts], split: Split) -> tuple[list[PathParts], list[str]]:
    """Return the files of `split`, or else of the training split, and any warnings."""
    warnings: list[str] = []
    leaves = {path[:-1] for path in paths if path[-1].lower().endswith(SUFFIXES)}
    image_directories = {leaf[: depth + 1] for leaf in leaves for depth in range(len(leaf))}
    included: dict[PathParts, set[str]] = {}
    for parent, splits in _find_splits(paths).items():
        available = next(name for name in (split, "validation", "train") if name in splits.values())
        included[parent] = {name for name in splits if splits[name] == available}
        others = [
            name
            for name in splits
            if not splits[name] and not _UNLABELED_SPLIT.fullmatch(name.lower())
            if (*parent, name) in image_directories
        ]
        split_names = [name for name in splits if splits[name]]
        summary = f"{', '.join(others[:20])} beside {', '.join(split_names)}"
        if len(others) >= len(split_names):
            raise ZooError(
                f"the directories {summary} could be classes or splits; "
                "rename them, or give --dataset the training directory"
            )
        warnings += [f"Skipped the directories {summary}, which are splits"] * bool(others)
    return [
        path
        for path in paths
        if all(
            path[:depth] not in included or name in included[path[:depth]]
            for depth, name in enumerate(path)
        )
    ], warnings


def get_class_names(paths: Sequence[PathParts]) -> list[str | None]:
    """Return each file's directory at the first depth where the directories differ."""
    directories = [path[:-1] for path in paths]
    distinct = set(directories)
    for depth in range(max(map(len, distinct))):
        if len({directory[depth] for directory in distinct if len(directory) > depth}) > 1:
            return [parts[depth] if len(parts) > depth else None for parts in directories]
    return [None] * len(directories)


def read_stylegan_labels(
    all_paths: Sequence[PathParts],
    open_file: Callable[[PathParts], BinaryFile],
    paths: Sequence[PathParts],
) -> list[str | None] | None:
    """Return the classes in StyleGAN2-ADA's dataset.json, whose directories are only shards."""
    labels: dict[PathParts, str] | None = None
    for index_path in (path for path in all_paths if path[-1] == "dataset.json"):
        with open_file(index_path) as file:
            try:
                entries = json.load(file)["labels"] or ()
                labels = (labels or {}) | {
                    (*index_path[:-1], *name.replace("\\", "/").split("/")): str(label)
                    for name, label in entries
                    if isinstance(label, int | str)  # A vector is a condition, not a class.
                }
            except json.JSONDecodeError as error:
                raise ZooError(f"{'/'.join(index_path)} is not valid JSON: {error}") from error
            except KeyError, TypeError, ValueError, AttributeError:
                continue  # The file belongs to another tool.
    return None if labels is None else [labels.get(path) for path in paths]
