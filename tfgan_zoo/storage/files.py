"""Atomic file writes, the cache directory, and versioned JSON records."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.storage import migrations

TEMPORARY_SUFFIX = ".tfgan-partial"


class NewerFormatError(ZooError):
    """The file is intact, but a later release wrote it."""


def get_cache_directory(name: str) -> Path:
    """Return a directory for derived data. It is private, as it holds the user's images."""
    import platformdirs

    directory = Path(os.environ.get("TFGAN_ZOO_CACHE") or platformdirs.user_cache_dir("tfgan_zoo"))
    (directory / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory / name


def lock_file(path: Path, blocking: bool = True) -> Any:
    import filelock  # Sampling never needs it.

    return filelock.FileLock(path, blocking=blocking)


@contextlib.contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a uniquely named file that replaces `path` once it is completely written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name[:48]}.{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")
    try:
        with temporary_path.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes) -> None:
    with open_atomic(path) as file:
        file.write(content)


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary files of killed processes. The caller must hold a lock."""
    for path in directory.glob(f".*{TEMPORARY_SUFFIX}"):
        path.unlink()


def validate_distinct_paths(outputs: dict[str, Any], inputs: dict[str, Any]) -> None:
    """Raise if an output flag names the same file as an input flag or another output flag."""
    used = {Path(path).expanduser().resolve(): name for name, path in inputs.items() if path}
    for name, path in outputs.items():
        if path and (other := used.setdefault(Path(path).expanduser().resolve(), name)) != name:
            raise ZooError(f"--{name}={path} would overwrite the file of --{other}")


def encode_record(kind: str, fields: dict[str, Any]) -> bytes:
    header = {"format": f"tfgan_zoo.{kind}", "format_version": migrations.VERSIONS[kind]}
    return json.dumps(header | fields, indent=2).encode() + b"\n"


def decode_record(kind: str, content: bytes, path: Path) -> dict[str, Any]:
    """Return the fields of a record from `encode_record`, migrated to the current version."""
    try:
        record = json.loads(content)
    except ValueError as error:
        raise ZooError(f"{path} is corrupt: {summarize_error(error)}") from error
    if not isinstance(record, dict) or record.pop("format", None) != f"tfgan_zoo.{kind}":
        raise ZooError(f"{path} does not describe a tfgan_zoo {kind}")
    version, current_version = record.pop("format_version", None), migrations.VERSIONS[kind]
    if version not in range(1, current_version + 1):
        raise NewerFormatError(
            f"{path} has {kind} format {version}, and this release reads up to {current_version}; "
            "upgrade tfgan_zoo"
        )
    try:
        return migrations.migrate_record(kind, version, record)
    except (KeyError, TypeError) as error:
        raise ZooError(f"{path} is corrupt: {error!r}") from error
