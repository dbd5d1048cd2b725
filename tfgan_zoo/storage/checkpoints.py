"""Checkpoint files: NumPy archives of named arrays, with checksums and without pickles."""

import dataclasses
import logging
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.storage import files, migrations

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    recoveries: int = 0
    """The number of divergences so far. Each one halves the learning rates."""
    learning_rate_scale: float = 1.0
    """The factor that callbacks have applied to the learning rates."""
    best_score: float | None = None
    """In the best checkpoint: the lowest score so far, which may be an earlier step's."""


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    arrays: dict[str, np.ndarray]

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays.values())

    def get_arrays(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Return a mapping that holds those of `names` that are stored."""
        return migrations.name_checkpoint_arrays(self.arrays, names)


def list_checkpoints(directory: Path) -> dict[int, Path]:
    """Map steps to paths, in ascending order."""
    matches = (re.fullmatch(r"step_(\d+)\.npz", path.name) for path in directory.glob("*"))
    return dict(sorted((int(match[1]), directory / match[0]) for match in matches if match))


def save_checkpoint(directory: Path, checkpoint: Checkpoint, keep_count: int = 2) -> None:
    """Write `checkpoint`, then delete all but the latest `keep_count`."""
    step = checkpoint.progress.step
    record = files.encode_record("checkpoint", dataclasses.asdict(checkpoint.progress))
    with files.open_atomic(directory / f"step_{step:09d}.npz") as file:
        np.savez(file, allow_pickle=False, record=np.bytes_(record), **checkpoint.arrays)
    paths = list_checkpoints(directory)
    # A later step can only be a corrupt file that the run has skipped.
    for obsolete_step in paths.keys() - [other for other in paths if other <= step][-keep_count:]:
        paths[obsolete_step].unlink()
    files.remove_temporary_files(directory)


def load_latest_checkpoint(directory: Path, required: bool = True) -> Checkpoint | None:
    """Load the latest intact checkpoint. If `required`, having only corrupt ones is an error."""
    paths = list_checkpoints(directory)
    for path in reversed(paths.values()):
        try:
            return _read_checkpoint(path)
        except files.NewerFormatError, PermissionError:
            raise
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            _log.warning("Skipping the corrupt checkpoint %s (%s).", path, summarize_error(error))
    if paths and required:
        raise ZooError(f"every checkpoint in {directory} is corrupt")
    return None


def _read_checkpoint(path: Path) -> Checkpoint:
    with zipfile.ZipFile(path) as archive:
        if corrupt_member := archive.testzip():
            raise ValueError(f"{corrupt_member} fails its checksum")
    with np.load(path, allow_pickle=False) as stored:
        arrays = dict(stored)
    record = files.decode_record("checkpoint", arrays.pop("record").item(), path)
    migrations.migrate_checkpoint(record, arrays)
    checkpoint = Checkpoint(Progress(**record), arrays)
    if not checkpoint.is_finite():
        raise ValueError("it holds non-finite values")
    return checkpoint
