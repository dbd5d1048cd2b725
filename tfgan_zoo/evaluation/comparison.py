"""Training several configurations on one budget, and tabulating their scores."""

import dataclasses
import itertools
import logging
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfgan_zoo.config.catalog import BUILTIN_PREFIX, DATASETS, select_extractor
from tfgan_zoo.config.options import format_value, get_short_name
from tfgan_zoo.config.settings import BUDGET_SETTINGS, SHARED_OPTIONS, Settings
from tfgan_zoo.data.mixtures import MIXTURES
from tfgan_zoo.data.sources import load_dataset
from tfgan_zoo.errors import ZooError
from tfgan_zoo.evaluation import plots, scoring
from tfgan_zoo.evaluation.scores import TITLES
from tfgan_zoo.serving.loading import load
from tfgan_zoo.specs import ImageSpec
from tfgan_zoo.storage import files
from tfgan_zoo.storage.run_directory import RunDirectory
from tfgan_zoo.training.request import RunRequest, parse_request
from tfgan_zoo.training.run import run_request

_IMAGE_COLUMNS = (
    "frechet_distance",
    "kid",
    "precision",
    "recall",
    "sliced_wasserstein",
    "psnr",
    "ssim",
)
_MIXTURE_COLUMNS = ("modes", "high_quality", "reverse_kl", "mode_deviation")
_OUTPUT_FILES = ("results.json", "table.md", "scores.png", "samples.png")
_log = logging.getLogger(__name__)

type Results = dict[str, list[dict[str, Any]]]
"""The scores of each seed, for each row's label."""


def run_comparison(
    variants: Sequence[Any] = (),
    workdir: str | Path = "runs/comparison",
    seeds: int = 3,
    extractor: str | None = None,
    count: int | None = None,
    presets: Sequence[str] = (),
    sweep: Mapping[str, Sequence[Any]] | None = None,
    **settings: Any,
) -> str:
    """Do what `python -m tfgan_zoo.compare` does, and return its table."""
    root, sweep = Path(workdir).expanduser(), sweep or {}
    requests = _build_requests(variants, presets, sweep, settings)
    scoring.validate_request(extractor, None, count)
    _validate_output_files(root)
    directories = {label: root / re.sub(r"[^\w.=-]+", "_", label) for label in requests}
    if len(set(directories.values())) < len(requests):
        raise ZooError(f"two of the rows {', '.join(requests)} would share a directory")
    requests = _equalize_budgets(requests, directories, seeds, sweep)
    source = _get_source(next(iter(requests.values())))
    uses_extractor = extractor != "none" and not _has_points(source)
    if uses_extractor:
        scoring.load_extractor(extractor or select_extractor([]))  # Fails before any training.
    runs = []
    for seed, (label, request) in itertools.product(range(seeds), requests.items()):
        _log.info("%s, seed %d of %d.", label, seed + 1, seeds)
        defaults = {"variant": Settings.variant, "dataset": Settings.dataset}
        request = dataclasses.replace(
            request, overrides=defaults | request.overrides | {"seed": seed}
        )
        runs.append((label, request, run_request(directories[label] / f"seed{seed}", request)))
    extractor = extractor or select_extractor(
        [run.metadata.training.get("backbone") for *_, run in runs if run.metadata]
    )
    digest = scoring.load_extractor(extractor).digest if uses_extractor else "none"
    results: Results = {label: [] for label in requests}
    for label, request, run in runs:
        results[label].append(_score_run(run.workdir, request, extractor, digest, count))
    names = set.intersection(*(set(runs[0]) for runs in results.values()))
    columns = [n for n in _MIXTURE_COLUMNS if n in names] or [
        n for n in _IMAGE_COLUMNS if n in names
    ]
    table = _format_table(results, columns)
    contents = (
        files.encode_record("comparison", {"results": results}),
        table.encode() + b"\n",
        plots.plot_scores(results, columns),
        plots.plot_samples(
            {label: _render_samples(path / "seed0") for label, path in directories.items()}
        ),
    )
    for name, content in zip(_OUTPUT_FILES, contents, strict=True):
        files.write_atomic(root / name, content)
    return table


def _build_requests(
    variants: Sequence[Any],
    presets: Sequence[str],
    sweep: Mapping[str, Sequence[Any]],
    settings: dict[str, Any],
) -> dict[str, RunRequest]:
    """Validate every row before any trains. A setting applies to the rows that have it."""
    for name in sweep.keys() & {"variant", "seed", *settings}:
        raise ZooError(
            f"--sweep={name}=... conflicts with --{name if name in settings else name + 's'}"
        )
    rows: list[tuple[str, str | None, dict[str, Any]]] = [(Path(p).stem, p, {}) for p in presets]
    rows += [
        (get_short_name(getattr(v, "__name__", v)), None, {"variant": v})
        for v in dict.fromkeys(variants)
    ]
    if not rows:
        raise ZooError("--variants or --presets is required")
    requests: dict[str, RunRequest] = {}
    unused = {*settings, *sweep}
    for name, preset, variant in rows:
        names = {*SHARED_OPTIONS, *parse_request(preset, variant).spec.options}
        names |= {"generator", "critic", "callbacks"}
        unused -= names
        fixed, swept = (
            {n: x for n, x in values.items() if n in names} for values in (settings, sweep)
        )
        for combination in itertools.product(*swept.values()):
            point = dict(zip(swept, combination, strict=True))
            label = " ".join(
                [name, *(f"{key}={format_value(value)}" for key, value in point.items())]
            )
            if label in requests:
                raise ZooError(f"two rows are both named {label}")
            requests[label] = parse_request(preset, fixed | point | variant)
    if unused:
        raise ZooError(f"--{min(unused)} belongs to none of these variants")
    datasets = {request.overrides.get("dataset", Settings.dataset) for request in requests.values()}
    if len(datasets) > 1 and "dataset" not in sweep:
        raise ZooError(
            f"the rows have different data ({', '.join(sorted(datasets))}); set --dataset"
        )
    return requests


def _validate_output_files(root: Path) -> None:
    """The other files are this command's if results.json, which it writes first, is."""
    results = root / _OUTPUT_FILES[0]
    if not (results.is_file() and b'"tfgan_zoo.comparison"' in results.read_bytes()):
        for path in filter(Path.exists, (root / name for name in _OUTPUT_FILES)):
            raise ZooError(f"{path} is not part of a comparison; use another --workdir")


def _equalize_budgets(
    requests: dict[str, RunRequest],
    directories: dict[str, Path],
    seeds: int,
    sweep: Mapping[str, Any],
) -> dict[str, RunRequest]:
    """Give all rows one budget, unless it is swept. Refuse a stored run that has exceeded it."""

    def get_budget(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in BUDGET_SETTINGS if values.get(name)}

    runs = [
        (x, RunDirectory(directories[x] / f"seed{seed}")) for x in requests for seed in range(seeds)
    ]
    stored = [
        (x, run, get_budget(vars(record.settings)))
        for x, run in runs
        if (record := run.read_record())
    ]
    if not sweep.keys() & BUDGET_SETTINGS:
        budgets = [
            budget for request in requests.values() if (budget := get_budget(request.overrides))
        ]
        budgets = budgets or [budget for *_, budget in stored]
        if any(budget != budgets[0] for budget in budgets):
            raise ZooError("the rows have different budgets; set --steps or --seconds")
        shared = budgets[0] if budgets else {}
        requests = {
            x: dataclasses.replace(r, overrides=r.overrides | shared) for x, r in requests.items()
        }
    for label, run, budget in stored:
        ((name, value),) = budget.items()
        if get_budget(requests[label].overrides).get(name, 0) < value:
            raise ZooError(
                f"{run.root} was trained with --{name}={value:g}, so it does not compare with this "
                "budget; repeat or raise that budget, or use another --workdir"
            )
    return requests


def _get_source(request: RunRequest) -> Any:
    return request.objects.get("dataset", request.overrides.get("dataset", Settings.dataset))


def _has_points(source: Any) -> bool:
    may_have_points = not isinstance(source, str) or source.lower().endswith((".npy", ".npz"))
    return (
        not isinstance(load_dataset(source).spec, ImageSpec)
        if may_have_points
        else source in MIXTURES
    )


def _score_run(
    directory: Path, request: RunRequest, extractor: str, extractor_digest: str, count: int | None
) -> dict[str, Any]:
    """Scores are cached beside the run, until the model, the test data or the method changes."""
    path, sampler = directory / "scores.json", load(directory)
    training = sampler.metadata.training
    source, inputs = (
        _get_source(request),
        request.objects.get("inputs", request.overrides.get("inputs")),
    )
    if sampler.metadata.translation:
        test = scoring.load_translation_splits(source, inputs, sampler.metadata)[1]
    else:
        test = scoring.load_real_data(source, sampler.metadata.spec, training)[1]
    key = {name: training.get(name) for name in ("steps", "seconds", "exported_step")}
    key |= {
        "extractor": extractor,
        "extractor_digest": extractor_digest,
        "count": count,
        "test_digest": test.digest + (test.inputs.digest if test.inputs else ""),
    }
    if (
        path.exists()
        and key.items()
        <= (cached := files.decode_record("scores", path.read_bytes(), path)).items()
    ):
        return cached
    metrics = ["sliced_wasserstein"] + ["pairs"] * (training.get("task", "unpaired") != "unpaired")
    if isinstance(source, str) and source in MIXTURES:
        metrics.append("modes")
    elif extractor != "none":
        metrics.append("features")
    # A built-in name is already resolved, and must not be compared with paths again.
    dataset = (
        f"{BUILTIN_PREFIX}{source}" if isinstance(source, str) and source in DATASETS else source
    )
    record = (
        key
        | scoring.score(dataset, sampler, None, extractor, metrics, count, inputs=inputs).record()
    )
    files.write_atomic(path, files.encode_record("scores", record))
    return record


def _render_samples(directory: Path) -> Image.Image:
    if (sampler := load(directory)).metadata.translation:
        return Image.open(RunDirectory(directory).latest_preview)
    spec = sampler.metadata.spec
    return spec.render_preview(sampler.sample(spec.preview_count * 9 // 16))


def _format_table(results: Results, columns: list[str]) -> str:
    def format_cell(values: list[float]) -> str:
        mean = np.format_float_positional(statistics.mean(values), 3, fractional=False, trim="-")
        return mean + (f" ± {statistics.stdev(values):.2g}" if len(values) > 1 else "")

    rows = [["variant", *(TITLES[name] for name in columns), "steps"], ["---"] * (len(columns) + 2)]
    for label, runs in results.items():
        steps = statistics.mean(record["steps"] for record in runs)
        cells = (format_cell([record[name] for record in runs]) for name in columns)
        rows.append([re.sub(r"([|<\[*`\\])", r"\\\1", label), *cells, f"{steps:,.0f}"])
    method = runs[0]["methods"][columns[0]]
    note = (
        f"Mean ± standard deviation over {len(runs)} seed(s), from {method['samples']:,} samples. "
        f"Extractor: {method['extractor']}."
    )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", note, *runs[0]["warnings"]])
