"""Writing samples to the file or directory that the user named."""

import dataclasses
import itertools
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from tfgan_zoo import previews
from tfgan_zoo.errors import ZooError
from tfgan_zoo.metrics.pixels import composite_on_white
from tfgan_zoo.parallel import map_parallel
from tfgan_zoo.progress import track_progress
from tfgan_zoo.specs import DataSpec, ImageSpec
from tfgan_zoo.storage import files

MAX_IMAGE_PIXELS, MAX_SCALED_SIDE = 2**28, 4096
_BT601 = 6
# These would be ignored, be taken for a split, or be invalid on Windows.
_RESERVED_DIRECTORY_NAME = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)\d|.*train.*|__macosx")


@dataclasses.dataclass(frozen=True)
class Output:
    """A .png grid, a .gif or .mp4, a .npy or .npz, or a directory with a file for each image."""

    name: str
    spec: DataSpec
    file_prefix: str = "sample"
    column_count: int | None = None
    fps: float = 4
    scale: int = 1
    """The factor by which pixels are repeated."""
    class_names: Sequence[str] = ()
    by_class: bool = False
    """Whether a directory gets a subdirectory for each class."""

    def __post_init__(self) -> None:
        if self.suffix not in self.spec.output_suffixes:
            suffixes = " or ".join(self.spec.output_suffixes)
            raise ZooError(f"--output={self.name} must end in {suffixes} for {self.spec.name}")
        if self.scale > 1 and not isinstance(self.spec, ImageSpec):
            raise ZooError(f"--scale={self.scale} needs images, not {self.spec.describe()}")
        if self.scale > 1 and self.scale * max(self.spec.shape) > MAX_SCALED_SIDE:
            raise ZooError(f"--scale={self.scale} gives a side of over {MAX_SCALED_SIDE} pixels")
        if self.by_class and not (self.class_names and self.suffix == "/"):
            raise ZooError("--by_class needs a conditional generator, and a directory as --output")

    @property
    def path(self) -> Path:
        return Path(self.name).expanduser()

    @property
    def suffix(self) -> str:
        is_directory = self.name.endswith(("/", os.sep)) or self.path.is_dir()
        return "/" if is_directory else self.path.suffix.lower()

    def write_batches(
        self, batches: Iterable[np.ndarray], count: int, labels: np.ndarray | None = None
    ) -> Path:
        """`labels` has each sample's class index, which .npz and `by_class` outputs store."""
        shape = (count, *(side * self.scale for side in self.spec.shape[:2]), *self.spec.shape[2:])
        if self.suffix in (".png", ".gif") and np.prod(shape[:3]) > MAX_IMAGE_PIXELS:
            raise ZooError(f"{count:,} samples are too many for one image; use .npy or a directory")
        batches = track_progress(batches, count, "Sampling", "samples")
        if self.scale > 1:
            images = itertools.chain.from_iterable(batches)
            batches = (x.repeat(self.scale, 0).repeat(self.scale, 1)[None] for x in images)
        if self.suffix == "/":
            pngs = itertools.chain.from_iterable(map_parallel(_encode_batch, batches))
            self._write_files(pngs, labels)
            return self.path
        with files.open_atomic(self.path) as file:
            if self.suffix == ".npy":
                write_npy(file, batches, shape, self.spec.dtype)
            elif self.suffix == ".npz":
                self._write_npz(file, batches, shape, labels)
            elif self.suffix == ".mp4":
                _write_mp4(file, itertools.chain.from_iterable(batches), shape[1:3], self.fps)
            elif self.suffix == ".png":
                samples = np.concatenate(list(batches))
                self.spec.render_preview(samples, column_count=self.column_count).save(file, "PNG")
            else:
                frames = map(previews.to_pillow, itertools.chain.from_iterable(batches))
                _write_gif(file, frames, round(1000 / self.fps))
        return self.path

    def _write_npz(
        self,
        file: IO[bytes],
        batches: Iterable[np.ndarray],
        shape: tuple[int, ...],
        labels: np.ndarray | None,
    ) -> None:
        arrays = {} if labels is None else {"labels": labels, "class_names": self.class_names}
        with zipfile.ZipFile(file, "w") as archive:
            with archive.open(f"{self.spec.name}.npy", "w", force_zip64=True) as member:
                write_npy(member, batches, shape, self.spec.dtype)
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, np.asarray(values))

    def _write_files(self, pngs: Iterable[bytes], labels: np.ndarray | None) -> None:
        """Never overwrite: the numbering skips each existing file that has other content."""
        names = get_directory_names(self.class_names)
        file_names = (f"{self.file_prefix}_{index:06d}.png" for index in itertools.count())
        for index, png in enumerate(pngs):
            subdirectory = names[labels[index]] if self.by_class and labels is not None else ""
            (directory := self.path / subdirectory).mkdir(parents=True, exist_ok=True)
            while not create_file(directory / next(file_names), png):
                pass


def get_directory_names(class_names: Sequence[str]) -> list[str]:
    """Return the names if all are distinct and portable, or else safe ones after their indices."""
    names = [unicodedata.normalize("NFC", name) for name in class_names]
    safe_names = [re.sub(r"[^\w -]", "_", name)[:60].strip() or "_" for name in names]
    is_distinct = len(set(map(str.casefold, names))) == len(names)
    if (
        safe_names == names
        and is_distinct
        and not any(map(_RESERVED_DIRECTORY_NAME.fullmatch, names))
    ):
        return names
    return [f"{index:0{len(str(len(names) - 1))}d}_{name}" for index, name in enumerate(safe_names)]


def create_file(path: Path, content: bytes) -> bool:
    """Write `path` unless it exists, and return whether it now holds `content`."""
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return path.is_file() and path.read_bytes() == content
    return True


def write_npy(
    file: IO[bytes], batches: Iterable[np.ndarray], shape: tuple[int, ...], dtype: type
) -> None:
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    file.writelines(batch.tobytes() for batch in batches)


def _encode_batch(images: np.ndarray) -> list[bytes]:
    return [previews.encode_png(previews.to_pillow(pixels)) for pixels in images]


def _write_gif(file: IO[bytes], frames: Iterator[Image.Image], milliseconds: int) -> None:
    def threshold_alpha(frame: Image.Image) -> Image.Image:
        """GIF has binary transparency, and Pillow would make every nonzero alpha opaque."""
        if frame.mode != "RGBA":
            return frame
        mask = frame.getchannel("A").point(lambda alpha: 255 * (alpha >= 128))
        opaque = frame.convert("RGB").convert("RGBA")
        return Image.composite(opaque, Image.new("RGBA", frame.size), mask)

    frames = map(threshold_alpha, frames)
    # Disposal 2 clears each frame, so that it does not show through the next one.
    next(frames).save(
        file, "GIF", save_all=True, append_images=frames, duration=milliseconds, loop=0, disposal=2
    )


def _write_mp4(
    file: IO[bytes], frames: Iterable[np.ndarray], size: tuple[int, ...], fps: float
) -> None:
    """Encode H.264 in 4:2:0, which every browser plays. It needs even sides and has no alpha."""
    import av

    padding = [(0, side % 2) for side in size] + [(0, 0)]
    with av.open(file, "w", "mp4") as container:
        rate, options = Fraction(fps).limit_denominator(1001), {"crf": "17", "preset": "veryfast"}
        stream = container.add_stream("libx264", rate, options)
        stream.height, stream.width = (side + side % 2 for side in size)
        stream.pix_fmt = "yuv420p"
        stream.codec_context.colorspace = _BT601  # The matrix that the conversion from RGB uses.
        for pixels in frames:
            opaque = np.pad(
                composite_on_white(pixels[None])[0].round().astype(np.uint8), padding, "edge"
            )
            frame = av.VideoFrame.from_image(previews.to_pillow(opaque).convert("RGB"))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
