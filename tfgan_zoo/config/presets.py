"""Presets: YAML files that hold their differences from the default settings."""

from pathlib import Path
from typing import Any

import yaml

from tfgan_zoo.config import catalog
from tfgan_zoo.config.options import parse_code_reference
from tfgan_zoo.config.settings import SHARED_OPTIONS, parse_overrides
from tfgan_zoo.config.variant_specs import VARIANT_SPECS
from tfgan_zoo.errors import ZooError, summarize_error

MAX_BYTES = 2**20


def read_preset(name: str | Path) -> dict[str, Any]:
    """Return the settings of a shipped preset or a file. A YAML null selects the default."""
    shipped = catalog.list_presets()
    source = catalog.resolve_name("preset", name, shipped)
    path = source if isinstance(source, Path) else shipped[source]
    entries = _read_entries(path)
    variant = entries.get("variant", ("", 0))[0].strip().lower()
    values: dict[str, Any] = {}
    for key, (text, line_number) in entries.items():
        try:
            if key in SHARED_OPTIONS:
                values[key] = SHARED_OPTIONS[key].parse(key, text)
            elif variant in VARIANT_SPECS:
                values |= parse_overrides({"variant": variant, key: text}, VARIANT_SPECS[variant])
            else:  # The key is parsed later, by the variant that declares it.
                values[key] = text
        except ZooError as error:
            raise ZooError(f"{path}, line {line_number}: {error}") from error
    for key in values.keys() & {"dataset", "inputs", "init_from", "variant", "network"}:
        reference = parse_code_reference(values[key])
        if reference and (path.parent / reference[0]).exists():
            values[key] = str(path.parent.absolute() / values[key])
        elif key in ("dataset", "inputs", "init_from") and (path.parent / values[key]).exists():
            values[key] = str((path.parent / values[key]).resolve())
    return values


def _read_entries(path: Path) -> dict[str, tuple[str, int]]:
    """Return each key's text and line number. Text is parsed exactly as a flag's is."""
    if path.stat().st_size > MAX_BYTES:
        raise ZooError(f"{path} exceeds the limit of 1 MiB for a preset")
    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ZooError(f"{path}{line} is not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise ZooError(
            f"{path} is not YAML in UTF-8 or UTF-16: {summarize_error(error)}"
        ) from error
    if not isinstance(root, yaml.MappingNode):
        raise ZooError(f"{path} must hold lines of the form 'setting: value'")
    entries = {}
    for key, value in root.value:
        line_number = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode) or not isinstance(value, yaml.ScalarNode):
            raise ZooError(f"{path}, line {line_number}: each setting takes a single value")
        if key.value in entries:
            raise ZooError(f"{path}, line {line_number}: {key.value} is set twice")
        if not value.tag.endswith(":null"):
            entries[key.value] = value.value, line_number
    return entries


def read_summary(path: Path) -> str:
    """Return a shipped preset's first comment."""
    return path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
