"""`tfgan_zoo.run`. It imports TensorFlow only after the request has been validated."""

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Any

from tfgan_zoo.config.settings import Settings
from tfgan_zoo.storage.assessment import Assessment
from tfgan_zoo.storage.metadata import ModelMetadata
from tfgan_zoo.storage.run_directory import RunDirectory
from tfgan_zoo.training import schedule
from tfgan_zoo.training.initial_state import InitialState, resolve_initial_state
from tfgan_zoo.training.request import (
    RunRequest,
    get_worker_rank_and_count,
    parse_request,
)
from tfgan_zoo.variants.loader import report_user_code_errors


@dataclasses.dataclass(frozen=True)
class RunResult:
    workdir: Path
    metadata: ModelMetadata | None
    """The export's metadata, or None on workers other than the chief."""
    was_finished: bool
    """Whether the budget was already complete before this call."""
    _request: RunRequest = dataclasses.field(repr=False)

    @property
    def assessment(self) -> Assessment | None:
        return Assessment.read(RunDirectory(self.workdir).assessment)

    @property
    def generator(self) -> Any:
        """The trained Keras generator, as exported. Its images are in [-1, 1]."""
        return self._networks.generator

    @property
    def critic(self) -> Any:
        return self._networks.critic

    @functools.cached_property
    def _networks(self) -> Any:
        from tfgan_zoo.serving.keras_models import load_stored_networks
        from tfgan_zoo.training.model_builder import get_custom_builder

        return load_stored_networks(self.workdir, get_custom_builder(self._request))[0]


def run(workdir: str | Path | None = None, preset: str | None = None, **settings: Any) -> RunResult:
    """Do what `python -m tfgan_zoo.train` does, with its flags as keywords.

    These also take Python objects:
        dataset: An array, a tuple (examples, labels), or a finite `tf.data.Dataset` of either.
        variant: A subclass of `AdversarialModel` or `BaseGAN`.
        generator, critic: Keras models. The run trains clones of them.
        network: A function that returns a generator and a critic.
        callbacks: Keras callbacks.
    """
    return run_request(workdir, parse_request(preset, settings))


def run_request(workdir: str | Path | None, request: RunRequest) -> RunResult:
    directory = RunDirectory(
        Path(workdir).expanduser() if workdir else request.get_default_workdir()
    )
    if not workdir:  # The default directory's name is not unique to these two settings.
        defaults = {"variant": Settings.variant, "dataset": Settings.dataset}
        request = dataclasses.replace(request, overrides=defaults | request.overrides)
    rank, worker_count = get_worker_rank_and_count()
    code = (request.overrides.get(name, "") for name in ("variant", "network"))
    with (
        directory.acquire_lock() if rank == 0 else contextlib.nullcontext(),
        report_user_code_errors(*code),
    ):
        if worker_count > 1:  # Workers must connect before loading data runs a TensorFlow op.
            from tfgan_zoo.training.distribution import create_strategy

            create_strategy()
        initial = resolve_initial_state(directory, request)
        if rank == 0 and (metadata := _read_complete_export(directory, initial)):
            return RunResult(directory.root, metadata, True, request)
        from tfgan_zoo.training.session import train_and_export

        return RunResult(directory.root, *train_and_export(directory, request, initial), request)


def _read_complete_export(run: RunDirectory, initial: InitialState) -> ModelMetadata | None:
    """Return the export's metadata, if the budget is complete and the export is current."""
    if not (
        initial.checkpoint and schedule.is_complete(initial.settings, initial.checkpoint.progress)
    ):
        return None
    metadata = run.read_current_export()
    if not metadata or metadata.training.get("steps") != initial.checkpoint.progress.step:
        return None
    return metadata if all((run.export / name).exists() for name in metadata.files) else None
