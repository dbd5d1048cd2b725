from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfgan_zoo import replicas
from tfgan_zoo.variants import augmentation
from tfgan_zoo.variants.augmentation import AugmentationPipeline, apply_diffaugment

IMAGES = np.float32(np.random.default_rng(0).uniform(-1, 1, (1, 16, 24, 4)))


def augment_image(monkeypatch, selected, amounts):
    uniforms = np.float32([[0.9 - 0.8 * (part == selected) for part in range(3)] + amounts])
    monkeypatch.setattr(replicas, "sample_uniform", lambda *_: tf.constant(uniforms))
    return apply_diffaugment(tf.constant(IMAGES), 0.5, None).numpy()[0]


def test_colour_is_brightness_saturation_and_contrast(monkeypatch):
    expected = IMAGES[0, ..., :3] + 0.25
    for factor, axis in ((0.4, 2), (1.4, None)):
        mean = expected.mean(axis, keepdims=True)
        expected = (expected - mean) * factor + mean
    actual = augment_image(monkeypatch, 0, [0.75, 0.2, 0.9, 1, 1, 0.5, 0.5])
    np.testing.assert_allclose(actual, np.dstack([expected, IMAGES[0, ..., 3]]), atol=1e-5)


def test_translation_reaches_an_eighth(monkeypatch):
    expected = np.pad(IMAGES[0, 2:, :-3], [(0, 2), (3, 0), (0, 0)])
    np.testing.assert_allclose(
        augment_image(monkeypatch, 1, [1, 1, 1, 1, 0, 0.5, 0.5]), expected, atol=1e-6
    )


def test_cutout_covers_half_of_each_side(monkeypatch):
    expected = IMAGES[0].copy()
    expected[4:12, 6:18] = 0
    np.testing.assert_allclose(
        augment_image(monkeypatch, 2, [1, 1, 1, 1, 1, 0.5, 0.5]), expected, atol=1e-6
    )


@pytest.mark.parametrize("probability", [0, 0.3])
def test_augmentations_are_applied_independently(probability):
    actual = apply_diffaugment(tf.constant(IMAGES.repeat(2000, 0)), probability, (0, 1)).numpy()
    untouched = np.isclose(actual, IMAGES, atol=1e-6).all(axis=(1, 2, 3)).mean()
    assert untouched == pytest.approx((1 - probability) ** 3, abs=0.04)


@given(st.lists(st.floats(0, 1), max_size=40))
def test_probability_follows_overfitting_within_its_limits(overfits):
    pipeline, expected = (
        AugmentationPipeline(SimpleNamespace(shift=0, augment="adaptive", packing=1)),
        0,
    )
    for overfit in overfits:
        pipeline.update_probability(overfit, 10**6)
        expected = np.clip(expected + (0.05 if overfit > 0.6 else -0.05), 0, 0.8)
    assert pipeline.probability.numpy() == pytest.approx(expected, abs=1e-5)


def test_packing_wraps_a_short_batch():
    assert augmentation.pack_examples(tf.range(5)[:, None], 2).numpy().tolist() == [
        [0, 1],
        [2, 3],
        [4, 0],
    ]
