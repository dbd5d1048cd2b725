"""Resolving what a run starts from: a checkpoint, another model's weights, or nothing."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfgan_zoo.config.defaults import resolve_defaults
from tfgan_zoo.config.options import IN_MEMORY, format_value, is_custom_code
from tfgan_zoo.config.settings import (
    BUDGET_SETTINGS,
    RUNTIME_SETTINGS,
    Settings,
    get_default_values,
    merge_settings,
)
from tfgan_zoo.config.variant_specs import Task, Values
from tfgan_zoo.data.dataset import DEFAULT_SIDE, UNLABELED, Dataset, ResizeOptions
from tfgan_zoo.data.sources import load_dataset
from tfgan_zoo.data.translation import load_training_pairs
from tfgan_zoo.errors import ZooError
from tfgan_zoo.storage.checkpoints import Checkpoint, load_latest_checkpoint
from tfgan_zoo.storage.run_directory import RunDirectory, RunRecord
from tfgan_zoo.training.request import RunRequest

if TYPE_CHECKING:
    from tfgan_zoo.training.warm_start import WarmStartSource

MAX_CLASSES = 10_000
_RESUMABLE_SETTINGS = {*BUDGET_SETTINGS, *RUNTIME_SETTINGS}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class InitialState:
    settings: Settings
    overrides: list[str]
    dataset: Dataset
    record: RunRecord | None = None
    checkpoint: Checkpoint | None = None
    warm_start: WarmStartSource | None = None


def resolve_initial_state(run: RunDirectory, request: RunRequest) -> InitialState:
    record, overrides = run.read_record(), request.overrides
    checkpoint = load_latest_checkpoint(run.checkpoints) if record else None
    has_trained = run.export.exists() or bool(checkpoint and checkpoint.progress.step)
    if record and not checkpoint and (has_trained or run.best.exists() or run.read_metrics()):
        raise ZooError(
            f"cannot resume --workdir={run.root}: {run.checkpoints} is empty; "
            f"use another --workdir with --init_from={run.root}"
        )
    is_resume_only = overrides.keys() <= _RESUMABLE_SETTINGS
    # A run without a saved step has no work to lose, so new settings may replace it.
    if record and (has_trained or is_resume_only or not checkpoint):
        settings = merge_resume_settings(record, request)
        dataset = _load_training_data(
            settings.to_values(),
            request,
            request.get_spec(settings).task,
            record.network.get("input_channels"),
        )
        _validate_same_data(record, dataset)
        source = None if checkpoint else _load_warm_start(settings.init_from, request)
        return InitialState(settings, record.overrides, dataset, record, checkpoint, source)
    values, source = dict(overrides), _load_warm_start(overrides.get("init_from"), request)
    if source:
        values |= source.get_required_settings(overrides)
    if isinstance(request.objects.get("network"), Sequence):
        from tfgan_zoo.training.model_builder import infer_network_settings

        values = infer_network_settings(request.objects["network"][0]) | values
    input_channels = (
        source.metadata.inputs[0].shape[2] if source and source.metadata.translation else None
    )
    dataset = _load_training_data(
        get_default_values(request.spec) | values, request, request.spec.task, input_channels
    )
    settings = resolve_defaults(values, request.spec, dataset.spec, len(dataset))
    if settings.conditional:
        _validate_labels(dataset)
    return InitialState(settings, sorted(overrides), dataset, warm_start=source)


def merge_resume_settings(record: RunRecord, request: RunRequest) -> Settings:
    """Return the settings to resume with, or raise if the request describes another run."""
    stored, overrides = record.settings.to_values(), request.overrides
    # The data may move, because its content is compared. Repeating code is not a new request.
    changeable = {*_RESUMABLE_SETTINGS, "dataset", "inputs"}
    custom = {name for name in ("variant", "network") if is_custom_code(stored[name])}
    custom |= {name for name in ("dataset", "inputs") if stored.get(name) == IN_MEMORY}
    # A run's directory may come from anyone, so it never determines which code executes.
    for name in sorted(custom - overrides.keys(), reverse=True):
        raise ZooError(f"this run has a custom {name}; repeat --{name}={stored[name]} to resume")
    is_resume_only = overrides.keys() <= _RESUMABLE_SETTINGS | custom
    defaults = get_default_values(request.spec)
    for name in sorted({*overrides, *(() if is_resume_only else record.overrides)} - changeable):
        value = stored.get(name, defaults.get(name))
        if overrides.get(name, defaults.get(name)) != value:
            change = (
                f"not {format_value(overrides[name])}"
                if name in overrides
                else "which this command omits"
            )
            raise ZooError(
                f"the run in this --workdir has --{name}={format_value(value)}, {change}; "
                "repeat its settings to resume it, or use another --workdir"
            )
    changes = {name: value for name, value in overrides.items() if name in changeable}
    return Settings.from_values(dict.fromkeys(stored) | merge_settings(stored, changes))


def _load_training_data(
    values: Values, request: RunRequest, task: Task, input_channels: int | None
) -> Dataset:
    resize = ResizeOptions(values["image_size"], values["channels"], values["fit"], DEFAULT_SIDE)
    source, inputs = (
        request.objects.get(name) or values.get(name) for name in ("dataset", "inputs")
    )
    assert source is not None
    if task == "generation":
        dataset = load_dataset(source, "train", resize)
    else:
        dataset = load_training_pairs(task, source, inputs, resize, values, input_channels)
    _log.info("Data: %s, from %s.", dataset.describe(), values["dataset"])
    return dataset


def _validate_same_data(record: RunRecord, dataset: Dataset) -> None:
    identity = dataset.compute_identity(record.settings.conditional)
    for key in (key for key in identity if identity[key] != record.data.get(key)):
        change = f"its {key.replace('_', ' ')} differ"
        if key == "summary":
            change = f"it had {record.data[key]}, and now has {identity[key]}"
        raise ZooError(
            f"the data has changed since this run began ({change}); "
            "use another --workdir, with --init_from to keep the trained weights"
        )


def _validate_labels(dataset: Dataset) -> None:
    if not dataset.class_names:
        raise ZooError(
            "--conditional needs classes: a subdirectory for each, or an array of labels"
        )
    if count := int((dataset.labels == UNLABELED).sum()):
        raise ZooError(
            f"--conditional needs a class for every example, and {count:,} have none; "
            "move those images into the class directories"
        )
    if len(dataset.class_names) > MAX_CLASSES:
        raise ZooError(f"{len(dataset.class_names):,} classes exceed the limit of {MAX_CLASSES:,}")


def _load_warm_start(model: str | None, request: RunRequest) -> WarmStartSource | None:
    if not model:
        return None
    from tfgan_zoo.training.model_builder import get_custom_builder
    from tfgan_zoo.training.warm_start import WarmStartSource

    return WarmStartSource.load(model, get_custom_builder(request))
