"""pix2pix, cyclegan and srgan, from their data to their exports."""

import json

import keras
import numpy as np
import pytest

from tests.helpers import (
    assert_same_state,
    compute_numerical_gradient,
    read_last_checkpoint,
    run_python,
)
from tests.training.test_replicas import ON_TWO_REPLICAS
from tfgan_zoo import load, run, run_comparison, score
from tfgan_zoo.variants import SRGAN, CycleGAN, Pix2Pix

slow = pytest.mark.slow


def build_scaling_network(weight, channels=1):
    layer = keras.layers.Conv2D(
        1, 1, use_bias=False, kernel_initializer=keras.initializers.Constant(weight)
    )
    return keras.Sequential([keras.Input((None, None, channels)), layer])


def compute_pix2pix_losses(g, d, x, y):
    real, fake = d[0] * (x + y), d[0] * (x + g[0] * x)
    generator_loss = np.logaddexp(0, -fake).mean() + 100 * np.abs(g[0] * x - y).mean()
    return generator_loss, np.logaddexp(0, -real).mean() + np.logaddexp(0, fake).mean()


def compute_srgan_losses(g, d, x, y):
    real, fake = d[0] * y, d[0] * g[0] * x
    generator_loss = np.logaddexp(0, -fake).mean() + 1000 * np.square(g[0] * x - y).mean()
    return generator_loss, np.logaddexp(0, -real).mean() + np.logaddexp(0, fake).mean()


def compute_cyclegan_losses(g, d, x, y):
    totals = np.zeros(2)
    for index, (source, target) in enumerate([(x, y), (y, x)]):
        real, fake = d[index] * target, d[index] * g[index] * source
        totals[0] += np.square(fake - 1).mean() / 2 + 10 * np.abs(g.prod() * source - source).mean()
        totals[0] += np.abs(g[index] - 1) * (5 * np.abs(target).mean() + 2 * np.abs(source).mean())
        totals[1] += (np.square(real - 1).mean() + np.square(fake).mean()) / 2
    return totals


@pytest.mark.parametrize(
    ("variant", "compute_losses", "network_count", "critic_channels", "settings"),
    [
        (Pix2Pix, compute_pix2pix_losses, 1, 2, {}),
        (SRGAN, compute_srgan_losses, 1, 1, {}),
        (CycleGAN, compute_cyclegan_losses, 2, 1, {"identity_weight": 5, "change_weight": 2}),
    ],
)
def test_sgd_step_follows_the_papers_losses(
    variant, compute_losses, network_count, critic_channels, settings
):
    g, d = np.array([0.7, -0.4])[:network_count], np.array([0.5, 0.9])[:network_count]
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 4, 4, 4, 1))
    generators = [build_scaling_network(weight) for weight in g]
    critics = [build_scaling_network(weight, critic_channels) for weight in d]
    model = variant(generators, critics, **settings)
    model.compile(optimizer=keras.optimizers.SGD(0.01))
    model.train_on_batch(np.float32(x), np.float32(y))
    gradients = (
        compute_numerical_gradient(lambda w: compute_losses(w, d, x, y)[0], g),
        compute_numerical_gradient(lambda w: compute_losses(g, w, x, y)[1], d),
    )
    for networks, weights, gradient in zip((generators, critics), (g, d), gradients, strict=True):
        # Each of a critic's equal input weights gets its part of their common gradient.
        changes = [(n.get_weights()[0] - w).sum() for n, w in zip(networks, weights, strict=True)]
        np.testing.assert_allclose(changes, -0.01 * gradient, rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize(
    "overrides",
    [
        {"variant": "cyclegan"},
        {"variant": "srgan", "degrade": True, "scale": 2},
        pytest.param({"variant": "srgan", "xla": True}, marks=slow),
        pytest.param({"variant": "pix2pix", "backbone": "resnet18"}, marks=slow),
        pytest.param({"variant": "pix2pix", "backbone": "resnet18", "xla": True}, marks=slow),
        pytest.param(
            {"variant": "cyclegan", "backbone": "resnet18", "precision": "bfloat16"}, marks=slow
        ),
        *(
            pytest.param({"preset": name}, marks=slow)
            for name in ("pix2pix_2017", "cyclegan_2017", "srgan_2017")
        ),
    ],
    ids=str,
)
def test_run_resumes_exactly_and_its_formats_agree(
    tmp_path, pair_settings, monkeypatch, request, overrides
):
    settings = pair_settings | overrides | {"decay": 0}
    if "srgan" in str(overrides):
        del settings["inputs"]
    if "backbone" in overrides or "preset" in overrides:
        request.getfixturevalue("pretrained_weights")
    with monkeypatch.context() as patch:
        patch.setattr("tfgan_zoo.training.session.finalize_run", lambda *_: None)
        run(tmp_path / "whole", steps=6, **settings)
        run(tmp_path / "parts", steps=3, **settings)
    metadata, export = run(tmp_path / "parts", steps=6).metadata, tmp_path / "parts/export"
    assert_same_state(tmp_path / "whole", tmp_path / "parts")
    images, scale = np.load(pair_settings["inputs"])[:2, :13], metadata.translation["scale"]
    expected = load(export).translate(images)
    assert expected.shape == (2, 13 * scale, 16 * scale, 3)
    for model in (export / "saved_model", tmp_path / "whole"):
        np.testing.assert_allclose(load(model).translate(images), expected, atol=1)
    if "cyclegan" in str(overrides):
        inverse = load(export, inverse=True).translate(images)
        assert not np.array_equal(inverse, expected)
        np.testing.assert_allclose(
            load(tmp_path / "whole", inverse=True).translate(images), inverse, atol=1
        )


def test_color_mapping_is_learned_and_scored(translation_run, pair_settings):
    inputs, targets = (np.load(pair_settings[name]) for name in ("inputs", "dataset"))
    outputs = load(translation_run).translate(inputs)
    errors = np.square(outputs / 255 - targets / 255).mean(axis=(1, 2, 3))
    psnr = np.mean(-10 * np.log10(np.maximum(errors, 1e-10)))  # An exact image scores 100 dB.
    assert psnr > 20
    scores = score(targets, translation_run, inputs=inputs, extractor="none")
    assert scores.values["psnr"] == pytest.approx(psnr, abs=1e-3)
    assert 0.9 < scores.values["ssim"] <= 1


def test_comparison_of_fine_tuned_translators(translation_run, pair_settings, tmp_path):
    settings = pair_settings | {"init_from": translation_run, "steps": 1, "learning_rate": 1e-9}
    table = run_comparison(["pix2pix"], tmp_path, seeds=1, extractor="none", **settings)
    assert "PSNR" in table
    assert json.loads((tmp_path / "pix2pix/seed0/scores.json").read_text())["psnr"] > 20


@slow
@pytest.mark.parametrize("variant", ["pix2pix", "cyclegan"])
def test_step_on_two_replicas_equals_that_on_one(
    tmp_path, pair_settings, pretrained_weights, variant
):
    settings = pair_settings | {
        "variant": variant,
        "steps": 1,
        "optimizer": "sgd",
        "backbone": "resnet18",
    }
    settings |= {"precision": "float32", "batch_size": 4}
    run(tmp_path / "one", **settings)
    assert "2 CPU replicas" in run_python(ON_TWO_REPLICAS, tmp_path / "two", json.dumps(settings))
    one, two = (read_last_checkpoint(tmp_path / name) for name in ("one", "two"))
    for name in (name for name in one if "generator_optimizer/momentum" in name):
        scale = np.abs(one[name]).max()
        np.testing.assert_allclose(two[name], one[name], atol=0.02 * scale + 1e-9, err_msg=name)
