import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import write_idx
from tfgan_zoo import ZooError
from tfgan_zoo.data.dataset import ResizeOptions
from tfgan_zoo.data.indices import ShuffledIndexSampler
from tfgan_zoo.data.mixtures import MIXTURES
from tfgan_zoo.data.sources import load_dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 10, 1), np.uint8)
LABELS = np.array([3, 10, 3, 1, 1, 10])


@pytest.mark.parametrize(
    "stored",
    [
        IMAGES,
        IMAGES[..., 0],
        IMAGES.transpose(0, 3, 1, 2),
        np.asfortranarray(IMAGES),
        IMAGES.astype(np.int64),
        IMAGES.astype(">f8"),
        (IMAGES / 255).astype(np.float16),
        IMAGES / 127.5 - 1,
    ],
)
def test_every_array_layout_gives_the_same_pixels(tmp_path, stored):
    np.save(tmp_path / "a.npy", stored)
    np.testing.assert_array_equal(load_dataset(tmp_path / "a.npy").examples, IMAGES)


@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None], LABELS * 1.0, LABELS.astype(str)])
@pytest.mark.parametrize("keys", [("images", "labels"), ("X_train", "y_train")])
def test_npz_labels_and_splits(tmp_path, keys, labels):
    np.savez(tmp_path / "a.npz", **{keys[0]: IMAGES, keys[1]: labels}, x_test=IMAGES[:2])
    dataset = load_dataset(tmp_path / "a.npz")
    assert dataset.class_names == ("1", "3", "10")
    assert dataset.labels.tolist() == [1, 2, 1, 0, 0, 2]
    assert len(load_dataset(tmp_path / "a.npz", "test")) == 2


def test_arrays_are_resized_and_recoloured_on_request(tmp_path):
    np.save(tmp_path / "a.npy", np.full((2, 8, 8), 0.6))
    dataset = load_dataset(tmp_path / "a.npy", resize=ResizeOptions((4, 6), 3))
    np.testing.assert_array_equal(dataset.examples, np.full((2, 4, 6, 3), 153))


def test_points_keep_their_values(tmp_path):
    np.save(tmp_path / "a.npy", [[1e4, -2.5, 0]])
    assert load_dataset(tmp_path / "a.npy").examples.tolist() == [[1e4, -2.5, 0]]


@pytest.mark.parametrize(
    ("arrays", "expected_message"),
    [
        ({"images": IMAGES / 40 - 3}, "ambiguous"),
        ({"images": IMAGES / 16}, "ambiguous"),
        ({"images": IMAGES / 255 - 0.5}, "ambiguous"),
        ({"images": IMAGES / 255 - 0.29}, "ambiguous"),
        ({"images": IMAGES / 255 / 255}, "ambiguous"),
        ({"images": IMAGES / 255 - 0.02}, "ambiguous"),
        ({"images": IMAGES.astype(np.uint16) * 257}, "ambiguous"),
        ({"images": np.where(IMAGES > 9, 0.5, np.nan)}, "not finite"),
        ({"points": np.array([[np.inf, 0]])}, "not finite"),
        ({"images": IMAGES.reshape(6, -1)}, "flattened"),
        ({"images": np.zeros((8, 8, 3))}, "one colour image"),
        ({"images": np.zeros((2, 8, 8, 7))}, "channels"),
        ({"images": IMAGES[:0]}, "expected numbers"),
        ({"images": np.array([{}])}, "pickled"),
        ({"images": IMAGES, "labels": LABELS[:2]}, "labels of shape"),
        ({"images": IMAGES, "labels": LABELS / 7}, "whole numbers"),
        ({"a": IMAGES, "b": IMAGES}, "x_train"),
    ],
)
def test_ambiguous_or_invalid_arrays_name_the_cause(tmp_path, arrays, expected_message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ZooError, match=expected_message):
        load_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_directory_of_idx_files(tmp_path, suffix):
    write_idx(tmp_path / f"train-images-idx3-ubyte{suffix}", IMAGES[..., 0])
    write_idx(tmp_path / f"train-labels-idx1-ubyte{suffix}", LABELS)
    write_idx(tmp_path / f"t10k-images-idx3-ubyte{suffix}", IMAGES[:2, ..., 0])
    dataset = load_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.examples, IMAGES)
    assert dataset.labels.tolist() == [1, 2, 1, 0, 0, 2]
    assert len(load_dataset(tmp_path, "test")) == 2


def test_bundled_images_are_balanced():
    dataset = load_dataset("fashion_mnist_10k")
    assert dataset.examples.shape == (10_000, 28, 28, 1)
    assert np.bincount(dataset.labels).tolist() == [1000] * 10
    assert dataset.class_names[9] == "Ankle boot"


@pytest.mark.parametrize(("name", "modes", "sigma"), [("ring8", 8, 0.01), ("grid25", 25, 0.05)])
def test_mixtures_have_expected_modes_and_stddev(name, modes, sigma):
    dataset = load_dataset(name)
    offsets = dataset.examples - MIXTURES[name].centers[dataset.labels]
    np.testing.assert_allclose(offsets.std(axis=0), sigma, rtol=0.02)
    np.testing.assert_allclose(np.bincount(dataset.labels), len(dataset) / modes, rtol=0.06)


@given(st.integers(1, 20), st.integers(0, 50), st.integers(1, 50))
def test_order_covers_each_epoch_and_resumes_anywhere(size, start, count):
    whole = ShuffledIndexSampler(np.arange(size), 3).get_indices(0, size * 100)
    assert (np.sort(whole.reshape(-1, size)) == np.arange(size)).all()
    np.testing.assert_array_equal(
        ShuffledIndexSampler(np.arange(size), 3).get_indices(start, count), whole[start:][:count]
    )
