"""Parsing the arguments of `run`."""

import dataclasses
import inspect
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfgan_zoo.config import catalog
from tfgan_zoo.config.options import IN_MEMORY, get_short_name
from tfgan_zoo.config.presets import read_preset
from tfgan_zoo.config.settings import (
    SHARED_OPTIONS,
    Settings,
    get_default_values,
    merge_settings,
    parse_overrides,
    validate_settings,
)
from tfgan_zoo.config.variant_specs import VARIANT_SPECS, Values, VariantSpec
from tfgan_zoo.data.sources import resolve_source
from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.variants import loader


@dataclasses.dataclass(frozen=True)
class RunRequest:
    overrides: dict[str, Any]
    """The user's settings, in the canonical form that settings.json stores."""
    spec: VariantSpec
    objects: dict[str, Any]
    """The Python objects behind the settings whose stored value is `IN_MEMORY`."""
    callbacks: Sequence[Any] = ()

    def get_default_workdir(self) -> Path:
        source = self.overrides.get("dataset", Settings.dataset).removeprefix(catalog.TFDS_PREFIX)
        name = Path(source).stem if Path(source).is_file() else source
        name = Path(name).name if Path(name).is_absolute() else name.strip("<>")
        variant = get_short_name(self.overrides.get("variant", Settings.variant))
        return Path("runs") / re.sub(r"[^\w.-]+", "_", f"{name}-{variant}")

    def get_spec(self, settings: Settings) -> VariantSpec:
        """A request that only resumes does not name the run's variant."""
        return VARIANT_SPECS.get(settings.variant, self.spec)

    def get_variant_class(self, settings: Settings) -> Any:
        return self.objects.get("variant") or loader.load_variant_class(settings.variant)


def parse_request(preset: str | Path | None, values: Values) -> RunRequest:
    values = merge_settings(read_preset(preset) if preset else {}, values)
    objects: dict[str, Any] = {}
    callbacks = list(values.pop("callbacks", ()))
    if networks := [values.pop(name) for name in ("generator", "critic") if name in values]:
        if len(networks) < 2 or "network" in values:
            raise ZooError("pass both generator and critic, or else network")
        values["network"] = networks
    for name in values.keys() & {"dataset", "inputs", "variant", "network"}:
        if not isinstance(value := values[name], str | os.PathLike):
            objects[name] = resolve_source(value) if name in ("dataset", "inputs") else value
            values[name] = f"{IN_MEMORY}:{value.__name__}" if inspect.isclass(value) else IN_MEMORY
        elif name in ("dataset", "inputs"):
            values[name] = catalog.resolve_dataset(value if isinstance(value, str) else Path(value))
        else:
            values[name] = loader.resolve_code_reference(SHARED_OPTIONS[name].parse(name, value))
    if "init_from" in values:
        source = catalog.resolve_name("model", values["init_from"], catalog.list_pretrained())
        values["init_from"] = source.resolve() if isinstance(source, Path) else source
    if "variant" in objects and not hasattr(objects["variant"], "spec"):
        raise ZooError(
            f"variant must be a name or a subclass of BaseGAN, not {objects['variant']!r}"
        )
    spec = (
        objects["variant"].spec
        if "variant" in objects
        else loader.get_variant_spec(values.get("variant", Settings.variant))
    )
    overrides = parse_overrides(values, spec)
    # The variant's default penalties may still yield to the user's, so they cannot conflict yet.
    defaults = get_default_values(spec) | dict.fromkeys(("r1", "r2", "gp", "dragan"))
    validate_settings(merge_settings(defaults, overrides), spec)
    return RunRequest(overrides, spec, objects, callbacks)


def get_worker_rank_and_count() -> tuple[int, int]:
    """Parse TF_CONFIG without TensorFlow. The worker of rank 0 writes all files."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not (cluster := config.get("cluster")):
            return 0, 1
        tasks = [(job, i) for job in ("chief", "worker") for i in range(len(cluster.get(job, ())))]
        return tasks.index((config["task"]["type"], int(config["task"]["index"]))), len(tasks)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = summarize_error(error)
        raise ZooError(
            f"TF_CONFIG must be JSON with a cluster and a task in it: {cause}"
        ) from error
