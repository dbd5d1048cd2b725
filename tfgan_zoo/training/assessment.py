"""Grading a finished run against held-out data, and recommending the next command."""

import contextlib
import math
import shlex
from typing import Any

import numpy as np

from tfgan_zoo.config import catalog
from tfgan_zoo.config.defaults import MIN_IMAGES_FOR_PCA
from tfgan_zoo.config.options import IN_MEMORY, format_value, is_custom_code
from tfgan_zoo.config.settings import BUDGET_SETTINGS, Settings
from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.data.indices import iterate_blocks, subsample_indices
from tfgan_zoo.errors import ZooError
from tfgan_zoo.metrics import distances, extractors, modes, perceptual
from tfgan_zoo.metrics.memorisation import Memorisation
from tfgan_zoo.networks import backbones
from tfgan_zoo.specs import ImageSpec
from tfgan_zoo.storage.assessment import Assessment
from tfgan_zoo.storage.metadata import METADATA_FILE, ModelMetadata
from tfgan_zoo.storage.run_directory import RunDirectory, RunRecord
from tfgan_zoo.training.monitor import Monitor

GRADE_LIMITS = {
    "resnet18": (0.02, 0.045),
    "dinov2": (0.08, 0.3),
    "edges": (-math.inf, 0.005),
    "points": (0.25, 0.6),
}
"""For each kind of feature, the largest distance of a good model and of a rough one."""
# Grey sets vary less, so an equally visible fault is a larger fraction of their distances.
_GRAY_GRADE_LIMITS = {"resnet18": (0.03, 0.3), "edges": (-math.inf, 0.03)}
_EXAMPLE_COUNTS = {"resnet18": 512, "dinov2": 64, "edges": 512, "points": 2500}
_MIN_EXAMPLES, _MAX_VALUES = 4, 2**25
_LONG_RUN_SECONDS, _MIN_REDUCED_SIDE, _EXTENSION_FACTOR = 600, 64, 3


def select_features(settings: Settings, dataset: Dataset) -> str:
    """Return the kind of feature to grade in, after downloading its network if there is one."""
    if not isinstance(dataset.spec, ImageSpec):
        return "points"
    with contextlib.suppress(ZooError):
        backbones.download_weights(name := catalog.select_extractor([settings.loss_backbone]), "")
        return name
    return "edges"


def assess_run(
    run: RunDirectory,
    record: RunRecord,
    monitor: Monitor,
    feature_name: str,
    memorisation: Memorisation | None,
) -> Assessment:
    """The monitor's EMA generator must hold the weights that are exported."""
    dataset, not_measured = monitor.dataset, []
    if feature_name == "edges":
        not_measured.append("whether it is good, which needs a network from Hugging Face")
    if not len(monitor.split.held_out):
        not_measured.append("held-out data, so the grade compares with training examples")
    count = min(_EXAMPLE_COUNTS[feature_name], _MAX_VALUES // dataset.spec.value_count)
    positions = subsample_indices(len(monitor.reference_indices), count)
    indices, distance = monitor.reference_indices[positions], None
    missing_classes, missing_fraction = [], 0.0
    if len(indices) < modes.MIN_EXAMPLES:
        not_measured.append(f"missing modes, which needs {modes.MIN_EXAMPLES} held-out examples")
    if len(indices) >= _MIN_EXAMPLES:
        samples = monitor.generate_samples(count)
        samples = samples[positions] if record.geometry else samples[:count]
        real, fake = _extract_features(feature_name, dataset.examples[indices], samples)
        if feature_name == "points":
            distance = 1 - distances.compute_manifold_scores(real, fake)["precision"]
        else:
            distance = distances.compute_relative_energy_distance(real, fake)
        missing_labels, missing_fraction = modes.find_missing_modes(
            real, fake, dataset.labels[indices]
        )
        missing_classes = [dataset.class_names[label] for label in missing_labels]
    else:
        not_measured.append(f"quality, which needs {_MIN_EXAMPLES} examples")
    is_gray = isinstance(dataset.spec, ImageSpec) and dataset.spec.channels == 1
    limits = (GRADE_LIMITS | (_GRAY_GRADE_LIMITS if is_gray else {}))[feature_name]
    level = 2 if distance is None else sum(distance > limit for limit in limits)
    grade = ("good", "rough", "unusable")[max(level, missing_fraction > 0)]
    is_memorized = bool(memorisation and memorisation.has_excess_copies)
    advice, arguments = _recommend_command(run, record, dataset, grade, is_memorized)
    return Assessment(
        grade=grade,
        missing_modes=missing_fraction > 0,
        memorized=is_memorized,
        next_command=shlex.join(["python", "-m", *arguments]),
        advice=advice,
        distance=distance,
        features=feature_name,
        missing_fraction=missing_fraction,
        missing_classes=missing_classes,
        not_measured=not_measured,
    )


def _extract_features(name: str, *example_sets: np.ndarray) -> list[np.ndarray]:
    if name == "points":
        return list(example_sets)
    if name == "edges":
        return [
            np.concatenate(list(map(perceptual.compute_descriptors, iterate_blocks(images))))
            for images in example_sets
        ]
    extractor = extractors.load_extractor(name)
    return [extractor.extract(x, np.arange(len(x)), "Assessing")["features"] for x in example_sets]


def _recommend_command(
    run: RunDirectory, record: RunRecord, dataset: Dataset, grade: str, is_memorized: bool
) -> tuple[str, list[str]]:
    """Return a sentence, and the module and flags of a command."""
    settings, values = record.settings, record.settings.to_values()
    budget = {name: values[name] for name in BUDGET_SETTINGS if values[name]}
    overrides = {name: values[name] for name in record.overrides} | budget

    def format_train_command(suffix: str, flags: dict[str, Any]) -> list[str]:
        flags = flags | {"workdir": f"{run.root.resolve()}{suffix}" if suffix else run.root}
        return ["tfgan_zoo.train", *(f"--{n}={format_value(x)}" for n, x in flags.items())]

    use_command = ["tfgan_zoo.sample", f"--model={run.root}", "--output=samples.png"]
    if record.geometry:
        use_command = ["tfgan_zoo.export", use_command[1], "--output=site", "--formats=web"]
    if grade == "good" and not is_memorized:
        return "Use the model.", use_command
    if any(str(value).startswith(IN_MEMORY) for value in overrides.values()):
        change = "more images" if is_memorized else "a larger budget"
        return f"Call run() again with {change}.", use_command
    if is_memorized:
        return "Add images, then start a new run.", format_train_command("-new", overrides)
    is_small = isinstance(dataset.spec, ImageSpec) and len(dataset) < MIN_IMAGES_FOR_PCA
    if is_small and not settings.init_from and (source := _find_pretrained_source(record)):
        flags = overrides | {"init_from": source}
        return "Add images, or fine-tune a pretrained model.", format_train_command("-tuned", flags)
    is_long_run = (run.read_metrics() or [{}])[-1].get("seconds", 0) >= _LONG_RUN_SECONDS
    is_large = settings.image_size and min(settings.image_size) >= 2 * _MIN_REDUCED_SIDE
    if grade == "unusable" and is_long_run and is_large and not is_custom_code(settings.network):
        size = tuple(side // 32 * 16 for side in dataset.spec.shape[:2])
        return "Lower the size.", format_train_command("-small", overrides | {"image_size": size})
    flags = {name: values[name] for name in ("variant", "network") if is_custom_code(values[name])}
    flags |= {name: math.ceil(_EXTENSION_FACTOR * value) for name, value in budget.items()}
    return "Train longer" + ", or add images" * is_small + ".", format_train_command("", flags)


def _find_pretrained_source(record: RunRecord) -> str | None:
    """Return a pretrained generator that has the run's networks."""
    if record.settings.network == "photo":  # On another subject, a new generator learns faster.
        return None
    keys = "network", "shape", "width", "latent_size", "scale"
    for name, directory in catalog.list_pretrained().items():
        network = ModelMetadata.read(directory / METADATA_FILE).network or {}
        if all(np.array_equal(network.get(key, 1), record.network.get(key, 1)) for key in keys):
            return name
    return None
