"""The layouts of image-to-image data."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tfgan_zoo import ZooError
from tfgan_zoo.config.settings import Settings
from tfgan_zoo.data.dataset import Dataset, ResizeOptions
from tfgan_zoo.data.translation import load_translation_data
from tfgan_zoo.training.batch_sources import TranslationBatchSource


def save_images(root, values, width=8):
    for name, value in values.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.tile(np.repeat(np.uint8(value), width), (8, 1))).save(root / name)


def load_values(task, source, inputs=None, split="train", direction=None):
    data = load_translation_data(task, source, inputs, split, ResizeOptions(), direction)
    return [side.examples[:, 0, 0, 0].tolist() for side in (data.inputs, data)]


def test_directories_pair_by_name_whatever_the_suffix_or_normalisation(tmp_path):
    save_images(tmp_path, {"x/a.png": 1, "x/café.png": 2, "y/a.bmp": 11, "y/cafe\u0301.png": 12})
    assert load_values("paired", tmp_path / "y", tmp_path / "x") == [[1, 2], [11, 12]]
    save_images(tmp_path, {"y/b.png": 13})
    with pytest.raises(ZooError, match=r"y/b\.png has no partner"):
        load_values("paired", tmp_path / "y", tmp_path / "x")
    save_images(tmp_path, {"x/b.png": 3}, width=9)
    with pytest.raises(ZooError, match=r"x/b\.png is 8x9, but its partner .*y/b\.png is 8x8"):
        load_values("paired", tmp_path / "y", tmp_path / "x")


def test_side_by_side_files_follow_the_direction_and_the_split(tmp_path):
    save_images(tmp_path, {"train/1.png": [1, 11], "train/2.png": [2, 12], "test/1.png": [3, 13]})
    assert load_values("paired", tmp_path) == [[1, 2], [11, 12]]
    assert load_values("paired", tmp_path, direction="BtoA") == [[11, 12], [1, 2]]
    assert load_values("paired", tmp_path, split="test") == [[3], [13]]


def test_domain_directories_in_a_zip(tmp_path):
    values = {
        "trainA/p.png": 1,
        "trainB/q.png": 11,
        "trainB/r.png": 12,
        "testA/s.png": 3,
        "testB/t.png": 13,
    }
    save_images(tmp_path / "data/set", values)
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "data")
    assert load_values("unpaired", archive) == [[1], [11, 12]]
    assert load_values("unpaired", archive, split="test") == [[3], [13]]


def test_arrays_of_unequal_length_are_not_pairs(tmp_path):
    for name, count in (("x", 3), ("y", 4)):
        np.save(tmp_path / name, np.zeros((count, 8, 8, 3), np.uint8))
    with pytest.raises(ZooError, match="--dataset has 4 .* --inputs has 3"):
        load_values("paired", tmp_path / "y.npy", tmp_path / "x.npy")


@given(st.integers(0, 10**4))
def test_pairs_get_the_same_crop_and_flip(start):
    images, labels = (
        np.random.default_rng(0).integers(0, 256, (5, 32, 32, 1), np.uint8),
        np.zeros(5),
    )
    dataset = Dataset(images, labels, (), "", Dataset(255 - images, labels, (), ""))
    batch = TranslationBatchSource(dataset, np.arange(5), Settings(), True).get_batch(start, 10)
    np.testing.assert_array_equal(batch["inputs"], 255 - batch["real"])
    assert len(np.unique(batch["real"], axis=0)) > 5
