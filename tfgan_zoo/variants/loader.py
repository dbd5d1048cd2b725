"""Resolving --variant and --network, which may name a definition in the user's own file."""

import contextlib
import functools
import pkgutil
import runpy
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgan_zoo.config.catalog import resolve_name
from tfgan_zoo.config.options import parse_code_reference
from tfgan_zoo.config.variant_specs import VARIANT_SPECS, VariantSpec
from tfgan_zoo.errors import ZooError, make_unknown_name_error, summarize_error

_MODULE_NAME = "tfgan_zoo_user_code"


def resolve_code_reference(text: str) -> str:
    """Return the canonical form of FILE.py:NAME, with a full path. Other text is unchanged."""
    if not (reference := parse_code_reference(text)):
        return text
    return f"{Path(resolve_name('file', reference[0])).resolve()}:{reference[1]}".rstrip(":")


def get_variant_spec(variant: str) -> VariantSpec:
    """Only a custom variant imports TensorFlow."""
    return VARIANT_SPECS.get(variant) or load_variant_class(variant).spec


def load_variant_class(variant: str) -> Any:
    if variant in VARIANT_SPECS:
        return pkgutil.resolve_name(VARIANT_SPECS[variant].class_path)
    from tfgan_zoo.variants.base import BaseGAN

    def is_variant(value: Any) -> bool:
        return isinstance(value, type) and issubclass(value, BaseGAN)

    return load_definition(variant, is_variant, "subclasses of AdversarialModel or BaseGAN")


def load_definition(text: str, is_candidate: Any, description: str) -> Any:
    """Return the object that FILE.py:NAME names, or the only candidate that FILE.py defines."""
    if not (reference := parse_code_reference(resolve_code_reference(text))):
        raise ZooError(f"{text} is a Python object; pass it to tfgan_zoo.run() again")
    path, name = reference
    candidates = {
        key: value
        for key, value in _run_file(path, path.stat().st_mtime_ns).items()
        if is_candidate(value) and (key == name or value.__module__ == _MODULE_NAME)
    }
    if name and candidates and name not in candidates:
        raise make_unknown_name_error(f"name in {path}", name, candidates)
    if not candidates or (not name and len(candidates) > 1):
        raise ZooError(f"{path} has {len(candidates)} {description}; write FILE.py:NAME")
    return candidates[name or next(iter(candidates))]


@functools.cache
def _run_file(path: Path, _modification_time: int) -> dict[str, Any]:
    try:
        with report_user_code_errors(str(path)):
            return runpy.run_path(str(path), run_name=_MODULE_NAME)
    except SyntaxError as error:
        raise ZooError(f"{path}: {summarize_error(error)}") from error


@contextlib.contextmanager
def report_user_code_errors(*references: str) -> Iterator[None]:
    """Convert an exception that passed through one of the user's files to a one-line error."""
    paths = {str(reference[0]) for reference in map(parse_code_reference, references) if reference}
    try:
        yield
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        if isinstance(error, ZooError) or not frames:
            raise
        cause = f"{type(error).__name__}: {summarize_error(error)}"
        raise ZooError(f"{frames[-1].filename}, line {frames[-1].lineno}: {cause}") from error
