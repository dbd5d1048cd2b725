import numpy as np
import pytest

from tfgan_zoo.data.sources import load_dataset
from tfgan_zoo.metrics.memorisation import MemorisationTest

INDICES = np.arange(2000)


def check_samples(samples, images, indices, unseen):
    return MemorisationTest(images, indices, unseen, len(samples)).check_samples(samples)


@pytest.fixture(scope="module")
def fashion_mnist_images():
    return np.asarray(load_dataset("fashion_mnist_10k").examples)


@pytest.mark.parametrize("has_unseen", [True, False])
def test_new_images_pass_and_a_few_noisy_copies_fail(fashion_mnist_images, has_unseen):
    unseen, samples = (
        fashion_mnist_images[2000:3000] if has_unseen else None,
        fashion_mnist_images[3000:4000].copy(),
    )
    novel = check_samples(samples, fashion_mnist_images, INDICES, unseen)
    assert novel.passes
    assert 25 < novel.near_count < 80
    samples[:30] = (
        fashion_mnist_images[100:130] + np.random.default_rng(0).normal(0, 4, (30, 28, 28, 1))
    ).clip(0, 255)
    copying = check_samples(samples, fashion_mnist_images, INDICES, unseen)
    assert not copying.passes
    assert copying.copy_count >= 30
    generated, originals = copying.closest_pairs[::2], copying.closest_pairs[1::2]
    assert np.abs(generated.astype(int) - originals).mean() < 4


def test_exact_duplicates_do_not_mask_copies(fashion_mnist_images):
    doubled = np.concatenate([fashion_mnist_images[:300]] * 2)
    for unseen in (
        None,
        np.concatenate([fashion_mnist_images[:100], fashion_mnist_images[300:400]]),
    ):
        assert (
            check_samples(fashion_mnist_images[:50], doubled, np.arange(600), unseen).copy_count
            == 50
        )


def add_noise(images, stddev):
    return np.uint8(
        (images + np.random.default_rng(0).normal(0, stddev, images.shape)).clip(0, 255)
    )


@pytest.mark.parametrize(("duplicate_count", "stddev"), [(1, 1), (20, 2), (300, 2), (300, 12)])
def test_near_duplicates_do_not_mask_copies(duplicate_count, stddev):
    images = np.random.default_rng(1).integers(0, 256, (300, 20, 20, 3), np.uint8)
    data = np.concatenate([images, add_noise(images[:duplicate_count], stddev)])
    result = check_samples(add_noise(images, 15)[::-1, :, ::-1], data, np.arange(len(data)), None)
    assert (result.copy_count, result.passes, result.reveals_training_data) == (300, False, True)
