"""The Fréchet loss, against the exact distance."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

from tests.helpers import assert_same_state, read_last_checkpoint
from tests.training.test_photos import save_images
from tfgan_zoo import ZooError, run
from tfgan_zoo.variants import frechet

slow = pytest.mark.slow


def compute_exact_distance(first, second):
    a, b = (np.cov(x, rowvar=False, bias=True) for x in (first, second))
    mean_term = np.square(first.mean(0) - second.mean(0)).sum()
    return mean_term + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_loss_and_gradient_approach_those_of_the_exact_distance(seed):
    rng = np.random.default_rng(seed)
    real = rng.normal(size=(200, 4)) * [1, 1.5, 2, 3] @ np.linalg.qr(rng.normal(size=(4, 4)))[0]
    change = real @ rng.normal(size=(4, 4)) / 2 + rng.normal(size=4)
    distance = frechet.RunningFrechetDistance(4, "distance")
    distance.fit_moments(real)
    assert distance.variances.numpy().sum() == pytest.approx(1)
    basis, amount = np.float64(distance.basis.numpy()), tf.constant(0.01)

    def compute_loss(update_state):
        return distance.compute_loss(np.float32(real) + amount * np.float32(change), update_state)

    assert float(compute_loss(True)) == 0  # No batch is its own witness.
    with tf.GradientTape() as tape:
        tape.watch(amount)
        loss = compute_loss(False) / frechet._RUNNING_RATE
    lower, exact, upper = (
        compute_exact_distance(real @ basis, (real + x * change) @ basis)
        for x in (0.009, 0.01, 0.011)
    )
    assert float(loss) / 2 == pytest.approx(exact, rel=0.05)
    assert float(tape.gradient(loss, amount)) == pytest.approx((upper - lower) / 0.002, rel=0.05)
    assert float(compute_loss(False)) / frechet._RUNNING_RATE == pytest.approx(float(loss))


def test_constant_features_give_a_finite_loss():
    distance = frechet.RunningFrechetDistance(3, "distance")
    distance.fit_moments(np.ones((5, 3)))
    losses = [distance.compute_loss(np.zeros((2, 3), np.float32), True) for _ in range(2)]
    assert 0 < losses[1] < np.inf


@pytest.fixture
def skip_export(monkeypatch):
    monkeypatch.setattr(
        "tfgan_zoo.training.session.finalize_run",
        lambda _, record, *__: record.build_metadata(1, 1),
    )


def test_loss_alone_trains_the_generator_and_its_network_is_recorded(
    tmp_path, small_settings, pretrained_weights, skip_export
):
    result = run(tmp_path / "run", preset="gan_frechet", steps=2, **small_settings)
    assert result.metadata.training["backbone"] == "resnet18"
    arrays = read_last_checkpoint(tmp_path / "run")
    assert any(x.any() for name, x in arrays.items() if "generator_optimizer/momentum" in name)


@slow
@pytest.mark.parametrize(
    ("shape", "overrides"),
    [
        ((12, 16, 4), {"backbone": "none", "precision": "bfloat16"}),
        ((16, 16, 3), {"variant": "mcgan", "conditional": True}),
    ],
    ids=str,
)
def test_run_resumes_exactly(tmp_path, pretrained_weights, skip_export, shape, overrides):
    values = save_images(tmp_path / "data.npz", shape) | overrides
    values |= {"frechet_weight": 1, "batch_size": 4, "image_size": shape[:2]}
    run(tmp_path / "whole", steps=4, **values)
    run(tmp_path / "parts", steps=2, **values)
    run(tmp_path / "parts", steps=4)
    assert_same_state(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"dataset": "ring8"}, "--frechet_weight=1.0 needs images"),
        ({"variant": "srgan"}, "srgan excludes .*--frechet_weight"),
        ({}, r"resnet18\.safetensors, or omit --frechet_weight"),
    ],
)
def test_unusable_loss_is_refused(tmp_path, small_settings, overrides, expected_message):
    with pytest.raises(ZooError, match=expected_message):
        run(tmp_path / "run", steps=1, frechet_weight=1, **small_settings | overrides)
    assert not (tmp_path / "run").exists()
