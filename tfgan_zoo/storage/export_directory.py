"""An export directory, which changes atomically from one complete export to the next."""

import contextlib
import hashlib
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfgan_zoo.config.catalog import FORMAT_FILES
from tfgan_zoo.errors import ZooError
from tfgan_zoo.storage import files, migrations
from tfgan_zoo.storage.metadata import METADATA_FILE, ModelMetadata

LOCK_FILE, _STAGING, _COMMITTED = ".tfgan-export-lock", ".tfgan-writing", ".tfgan-ready"
_PAGE_SUFFIXES = (".html", ".css", ".js")
_log = logging.getLogger(__name__)


def read_export_metadata(directory: Path) -> ModelMetadata | None:
    """Return the metadata of the export in `directory`, after completing an interrupted one."""
    if (directory / _COMMITTED).exists():
        with files.lock_file(directory / LOCK_FILE):
            _apply_committed_export(directory)
    return _read_metadata(directory)


def get_latest_version(directory: Path) -> int:
    """Return the highest version in TensorFlow Serving's layout, or 0."""
    names = (path.name for path in directory.glob("*/"))
    return max((int(name) for name in names if name.isascii() and name.isdigit()), default=0)


def hash_files(directory: Path) -> dict[str, str]:
    """Map the relative path of each file under `directory` to its SHA-256."""
    paths = sorted(filter(Path.is_file, directory.rglob("*")))
    return {path.relative_to(directory).as_posix(): _hash_file(path) for path in paths}


@contextlib.contextmanager
def stage_export(directory: Path, formats: Iterable[str]) -> Iterator[tuple[Path, list[str]]]:
    """Yield a staging directory that replaces the export in `directory`, and the formats to write.

    Those include the previous export's, so that no format is lost or left stale.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with files.lock_file(directory / LOCK_FILE):
        _apply_committed_export(directory)
        previous = _read_metadata(directory)
        owned = [name for name in previous.files if (directory / name).exists()] if previous else []
        formats = [*formats, *(key for key, name in FORMAT_FILES.items() if name in owned)]
        for name in map(FORMAT_FILES.__getitem__, formats):
            if (directory / name).exists() and name not in owned:
                raise ZooError(f"{directory / name} is not part of an export; use another --output")
        staging = directory / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging, list(dict.fromkeys(formats))
            for path in filter(Path.is_file, staging.rglob("*")):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            for name in owned:
                if previous and (directory / name).is_dir():
                    _copy_user_files(directory / name, staging / name, previous)
            # After this rename, the next process to open the directory can complete the export.
            staging.rename(directory / _COMMITTED)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        _apply_committed_export(directory)


def _copy_user_files(source: Path, target: Path, previous: ModelMetadata) -> None:
    """Carry over the files that the user added to `source`, and the page files they edited."""
    hashes = previous.files[source.name].get("sha256")

    def copy_if_user_file(source_name: str, target_name: str) -> None:
        path, target_path = Path(source_name), Path(target_name)
        name = path.relative_to(source).as_posix()
        if hashes is None and migrations.is_old_export_file(source.name, name):
            if path.suffix in _PAGE_SUFFIXES and _hash_file(path) != _hash_file(target_path):
                shutil.copy2(path, f"{target_path}.previous")  # It may hold edits.
        elif not target_path.exists():
            if (hashes or {}).get(name) != _hash_file(path):
                shutil.copy2(path, target_path)
        elif path.suffix in _PAGE_SUFFIXES and hashes and hashes.get(name) != _hash_file(path):
            _log.warning("%s has been edited, so it is not updated.", path)
            shutil.copy2(path, target_path)

    shutil.copytree(
        source, target, symlinks=True, copy_function=copy_if_user_file, dirs_exist_ok=True
    )


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_metadata(directory: Path) -> ModelMetadata | None:
    path = directory / METADATA_FILE
    return ModelMetadata.read(path) if path.is_file() else None


def _apply_committed_export(directory: Path) -> None:
    """Idempotent after a crash at any point, because the metadata moves last."""
    committed = directory / _COMMITTED
    if metadata := _read_metadata(committed):
        previous = _read_metadata(directory)
        for name in FORMAT_FILES.values():
            is_staged = (committed / name).exists()
            is_stale = previous and name in previous.files and name not in metadata.files
            if (is_staged or is_stale) and (directory / name).exists():
                (directory / name).rename(committed / f"old-{name}")
            if is_staged:
                (committed / name).rename(directory / name)
        (committed / METADATA_FILE).replace(directory / METADATA_FILE)
    shutil.rmtree(committed, ignore_errors=True)
