"""Loading any tensorflow-datasets image set."""

import contextlib
import functools
import io
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.download import downloader

from tfgan_zoo.data import cache, image_io
from tfgan_zoo.data.dataset import UNLABELED, Dataset, ResizeOptions, Split
from tfgan_zoo.data.ingest import ingest_images
from tfgan_zoo.errors import ZooError, make_unknown_name_error, summarize_error

_DOWNLOAD_TIMEOUT_SECONDS = 10


def load_tfds(name: str, split: Split, resize: ResizeOptions) -> Dataset:
    builder = _prepare_builder(name)
    splits = builder.info.splits
    candidates = ["test", "validation", "train"] if split == "test" else ["train", "all", "full"]
    if (selected := next((s for s in candidates if s in splits.keys()), None)) is None:  # noqa: SIM118
        raise ZooError(f"tfds:{name} has no split to train on, only {', '.join(splits)}")
    stamp = cache.get_file_stamp(Path(builder.data_dir) / "dataset_info.json")
    decode = functools.partial(_decode_split, builder, selected, resize)
    return cache.load_cached((builder.data_dir, selected), resize, stamp, decode)


def _prepare_builder(name: str) -> Any:
    try:
        builder = tfds.builder(name)
    except tfds.core.DatasetNotFoundError as error:
        names = tfds.list_builders(with_community_datasets=False)
        raise make_unknown_name_error("tensorflow-datasets name", name, names) from error
    except (ValueError, TypeError, AssertionError) as error:
        raise ZooError(f"tfds:{name} is not usable: {summarize_error(error)}") from error
    if not _find_feature(builder, tfds.features.Image, "image"):
        raise ZooError(f"tfds:{name} holds no images")
    try:
        with _override_download_timeout(), contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare()
    except Exception as error:  # Each builder runs download and parsing code of its own.
        raise ZooError(
            f"could not download tfds:{name} ({summarize_error(error)}). Local data works offline: "
            "give --dataset a directory of images or IDX files, a .zip, .npy or .npz, "
            "or leave it out for the bundled images"
        ) from error
    return builder


@contextlib.contextmanager
def _override_download_timeout() -> Iterator[None]:
    """TFDS retries for minutes and never times out, and has a setting for neither."""
    with_timeout = functools.partial(
        downloader._open_with_requests, timeout=_DOWNLOAD_TIMEOUT_SECONDS
    )
    patch = mock.patch.multiple(downloader, MAX_RETRIES=1, _open_with_requests=with_timeout)
    patch.start()
    yield
    patch.stop()  # Not after a failure: downloads still queued would delay the exit.


def _find_feature(builder: Any, kind: type, default_key: str) -> str | None:
    features = builder.info.features
    keys = [key for key, feature in features.items() if isinstance(feature, kind)]
    preferred = [key for key in (default_key, *(builder.info.supervised_keys or ())) if key in keys]
    return next(iter(preferred + keys), None)


def _decode_split(builder: Any, split: str, resize: ResizeOptions, scratch: Path) -> cache.Decoded:
    image_key = _find_feature(builder, tfds.features.Image, "image")
    label_key = _find_feature(builder, tfds.features.ClassLabel, "label")
    records = builder.as_dataset(split, decoders={image_key: tfds.decode.SkipDecoding()})
    pairs = records.map(lambda r: (r[image_key], r[label_key] if label_key else UNLABELED))
    offsets, labels, lock = [0], [], threading.Lock()
    # Records are sequential, and inferring the size needs random access.
    with tempfile.TemporaryFile(dir=scratch) as spool:
        for encoded, batch_labels in pairs.batch(256).as_numpy_iterator():
            for content in encoded:
                offsets.append(offsets[-1] + spool.write(content))
            labels.append(batch_labels)

        def read_image(index: int, min_side: int) -> Image.Image:
            with lock:
                spool.seek(offsets[index])
                content = spool.read(offsets[index + 1] - offsets[index])
            return image_io.decode_image(io.BytesIO(content), min_side)

        blocks, _ = ingest_images(read_image, len(offsets) - 1, resize, scratch)
    names = builder.info.features[label_key].names if label_key else ()
    return cache.Decoded(blocks, np.concatenate(labels), tuple(names))
