"""Loading a directory or zip archive of image files."""

import contextlib
import dataclasses
import hashlib
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from PIL import Image

from tfgan_zoo.data import cache, image_io, layout
from tfgan_zoo.data.dataset import Dataset, ResizeOptions, Split, index_classes
from tfgan_zoo.data.ingest import ingest_images
from tfgan_zoo.data.layout import PathParts
from tfgan_zoo.errors import ZooError, summarize_error

MAX_FILES = 10_000_000
MAX_MEMBER_BYTES = 2**31
MAX_ARCHIVE_BYTES = 2**40


@dataclasses.dataclass(frozen=True)
class FileCollection:
    """The files of a directory or zip archive."""

    root: Path
    paths: list[PathParts]
    open_file: Callable[[PathParts], image_io.BinaryFile]
    stamp: str

    def read_image(
        self, parts: PathParts, min_side: int | None, errors: dict[PathParts, str]
    ) -> Image.Image | None:
        """Decode a file. Add the cause of a failure to `errors`, unless it is not an image."""
        try:
            with self.open_file(parts) as file:
                return image_io.decode_image(file, min_side)
        except Image.UnidentifiedImageError:
            if PurePath(parts[-1]).suffix.lower() in image_io.SUFFIXES:
                errors[parts] = "not a readable image"
        except MemoryError:
            raise
        except Exception as error:  # Each decoder raises its own types on corrupt input.
            errors[parts] = summarize_error(error)
        return None


@contextlib.contextmanager
def open_collection(root: Path) -> Iterator[FileCollection]:
    if root.is_dir():
        entries = sorted(_walk_directory(str(root), (), set()))
        stamp = hashlib.sha256()
        for entry in entries:
            stamp.update(ascii(entry).encode())
        paths = [parts for parts, _ in entries]
        yield FileCollection(root, paths, lambda p: root.joinpath(*p).open("rb"), stamp.hexdigest())
        return
    try:
        archive = zipfile.ZipFile(root)
    except (zipfile.BadZipFile, ValueError) as error:
        raise ZooError(f"{root} is not a readable zip: {summarize_error(error)}") from error
    with archive:
        members = dict(_list_members(archive, root))
        file_stamp = cache.get_file_stamp(root)
        yield FileCollection(root, sorted(members), lambda p: archive.open(members[p]), file_stamp)


def load_collection(root: Path, split: Split, resize: ResizeOptions) -> Dataset:
    with open_collection(root) as collection:
        if len(collection.paths) > MAX_FILES:
            raise ZooError(
                f"{root} has {len(collection.paths):,} files; the limit is {MAX_FILES:,}"
            )
        if split == "test" and not layout.has_splits(collection.paths):
            split = "train"  # Both splits share one cache entry.
        return cache.load_cached(
            *((root.resolve(), split), resize, collection.stamp),
            lambda scratch: _decode_collection(collection, split, resize, scratch),
        )


def _walk_directory(
    directory: str, parts: PathParts, ancestors: set[str]
) -> Iterator[tuple[PathParts, str]]:
    """Yield each file's path and stamp. Symbolic links are followed, except to an ancestor."""
    real_path = os.path.realpath(directory)
    with os.scandir(directory) as scan:
        entries = list(scan)
    is_run = {"settings.json", "checkpoints"} <= {entry.name for entry in entries}
    if real_path in ancestors or (parts and is_run):
        return  # A run's previews are not data.
    for entry in entries:
        if layout.is_ignored_name(entry.name):
            continue
        if entry.is_dir():
            yield from _walk_directory(entry.path, (*parts, entry.name), ancestors | {real_path})
        elif entry.is_file():
            yield (*parts, entry.name), cache.get_file_stamp(entry)
        elif entry.is_symlink() and not Path(entry.path).exists():
            yield (*parts, entry.name), "dangling"


def _list_members(
    archive: zipfile.ZipFile, path: Path
) -> Iterator[tuple[PathParts, zipfile.ZipInfo]]:
    members = archive.infolist()
    if (total := sum(member.file_size for member in members)) > MAX_ARCHIVE_BYTES:
        raise ZooError(f"{path} unpacks to {total / 2**40:,.1f} TiB, and the limit is 1 TiB")
    for member in members:
        name = member.filename
        if member.flag_bits & 0x1:
            raise ZooError(f"{path} is protected by a password; unpack it and use the directory")
        if member.file_size > MAX_MEMBER_BYTES:
            raise ZooError(f"{name} in {path} unpacks to more than the limit of 2 GiB a file")
        if not member.flag_bits & 0x800:  # macOS writes UTF-8 names without setting this flag.
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        parts = tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))
        if parts and not member.is_dir() and not any(map(layout.is_ignored_name, parts)):
            yield parts, member


def _decode_collection(
    collection: FileCollection, split: Split, resize: ResizeOptions, scratch: Path
) -> cache.Decoded:
    paths, warnings = layout.select_split(collection.paths, split)
    errors: dict[PathParts, str] = {}
    blocks, decoded_indices = ingest_images(
        lambda index, min_side: collection.read_image(paths[index], min_side, errors),
        *(len(paths), resize, scratch),
    )
    skipped = [f"{'/'.join(parts)}: {cause}" for parts, cause in sorted(errors.items())]
    if not decoded_indices:
        cause = f" ({skipped[0]})" if skipped else ""
        raise ZooError(f"{collection.root} holds no readable images{cause}")
    paths = [paths[index] for index in decoded_indices]
    names = layout.read_stylegan_labels(collection.paths, collection.open_file, paths)
    labels = index_classes(names or layout.get_class_names(paths))
    return cache.Decoded(blocks, *labels, warnings + [f"Skipped {line}" for line in skipped])
