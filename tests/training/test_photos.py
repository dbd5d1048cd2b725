"""Training on the frozen features of a backbone."""

import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import GENERATION_VARIANTS, assert_same_state, read_last_checkpoint, run_python
from tests.training.test_replicas import ON_TWO_REPLICAS
from tfgan_zoo import ZooError, load, load_networks, run, score
from tfgan_zoo.config.defaults import resolve_defaults
from tfgan_zoo.config.settings import Settings
from tfgan_zoo.config.variant_specs import VARIANT_SPECS
from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.networks import backbones
from tfgan_zoo.specs import ImageSpec
from tfgan_zoo.training import batch_sources
from tfgan_zoo.variants.feature_matching import FeatureMatching

slow = pytest.mark.slow


def save_images(path, shape, count=40):
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 256, (count, shape[0] // 4, shape[1] // 4, shape[2]), np.uint8)
    np.savez(path, images=blocks.repeat(4, 1).repeat(4, 2), labels=np.arange(count) % 2)
    return {"dataset": str(path), "backbone": "resnet18", "width": 0.25, "decay": 0}


@pytest.mark.parametrize(
    ("overrides", "side", "expected"),
    [
        ({"variant": "mcgan"}, 28, ("fast", "none")),
        ({"variant": "mcgan"}, 128, ("photo", "resnet18")),
        ({"variant": "gan"}, 64, ("photo", "resnet18")),
        ({"variant": "mcgan", "network": "fast"}, 128, ("fast", "none")),
        ({"variant": "mcgan", "backbone": "none"}, 128, ("fast", "none")),
        ({"variant": "lsgan", "backbone": "resnet18"}, 32, ("photo", "resnet18")),
    ],
)
def test_recipe_follows_from_the_image_size(overrides, side, expected):
    settings = resolve_defaults(
        overrides, VARIANT_SPECS[overrides["variant"]], ImageSpec((side, side, 3)), 2000
    )
    assert (settings.network, settings.backbone) == expected
    assert settings.seconds <= 600


def test_transparent_images_default_to_the_pixel_critic():
    settings = resolve_defaults({}, VARIANT_SPECS["gan"], ImageSpec((64, 64, 4)), 2000)
    assert (settings.network, settings.backbone) == ("fast", "none")


def test_missing_backbone_names_both_remedies(tmp_path):
    with pytest.raises(ZooError, match=r"resnet18\.safetensors, or .*--backbone=none"):
        run(tmp_path / "run", steps=1, **save_images(tmp_path / "data.npz", (16, 16, 3)))
    assert not (tmp_path / "run").exists()


def test_moment_loss_matches_numpy(pretrained_weights):
    backbone = backbones.load_backbone("resnet18", backbones.download_weights("resnet18", ""))
    matching, rng = FeatureMatching(backbone, (16, 16, 3), False), np.random.default_rng(0)
    images = rng.integers(0, 256, (16, 16, 16, 3), np.uint8)
    matching.trace_functions()
    matching.fit_moments(images)
    maps = matching.whiten_maps(matching.extract_maps(images / np.float32(127.5) - 1))
    assert float(matching.compute_moment_loss(maps, False)) == pytest.approx(0, abs=1e-3)
    # Whitened real features have mean 0, so a shift s changes the moments by s and s s^T.
    shift = np.float32(rng.normal(size=64))
    loss = matching.compute_moment_loss({"stage1": maps["stage1"] + shift}, True)
    assert float(loss) == pytest.approx((np.linalg.norm(shift) + shift @ shift) / 8, rel=1e-3)
    running = matching.differences["stage1_mean"].numpy()
    np.testing.assert_allclose(running, 0.2 * shift, atol=1e-4)
    rotated = {name: tf.roll(x, 1, 0) for name, x in maps.items()}
    cosines = [
        np.sum(a * b, 3) / np.linalg.norm(a, axis=3) / np.linalg.norm(b, axis=3)
        for a, b in ((maps[name], rotated[name]) for name in ("stage2", "stage3"))
    ]
    expected = sum(1 - x.mean() for x in cosines)
    assert float(matching.compute_reconstruction_loss(maps, rotated)) == pytest.approx(
        expected, 1e-4
    )


@given(st.integers(0, 40_000), st.integers(1, 9))
def test_feature_batches_depend_only_on_their_position(start, count):
    examples = np.arange(5000, dtype=np.float32)[:, None]
    dataset = Dataset(examples, np.zeros(5000, np.int32), (), "")
    source = batch_sources.FeatureBatchSource(dataset, np.arange(5000), Settings(), lambda x: -x)
    whole, last = source.get_batch(start, count), source.get_batch(start + count - 1, 1)
    np.testing.assert_array_equal(whole["real_features"], -whole["real"])
    np.testing.assert_array_equal(whole["real"][-1:], last["real"])


@pytest.mark.parametrize(
    ("shape", "overrides"),
    [
        ((20, 28, 4), {"variant": "mcgan", "conditional": True}),
        pytest.param((16, 16, 1), {"variant": "gan", "precision": "bfloat16"}, marks=slow),
        pytest.param((16, 16, 3), {"variant": "sngan", "network": "dcgan"}, marks=slow),
        pytest.param((16, 16, 3), {"variant": "mcgan", "xla": True}, marks=slow),
        pytest.param((200, 176, 3), {"variant": "mcgan", "xla": True}, marks=slow),
        *(pytest.param((16, 16, 3), {"variant": name}, marks=slow) for name in GENERATION_VARIANTS),
    ],
    ids=str,
)
def test_run_resumes_exactly_and_stores_no_backbone_or_code(
    tmp_path, pretrained_weights, monkeypatch, shape, overrides
):
    settings = (
        save_images(tmp_path / "data.npz", shape)
        | overrides
        | {"held_out": 4, "image_size": shape[:2]}
    )
    with monkeypatch.context() as patch:
        patch.setattr("tfgan_zoo.training.session.finalize_run", lambda *_: None)
        run(tmp_path / "whole", steps=5, **settings)
        run(tmp_path / "parts", steps=2, **settings)
    result = run(tmp_path / "parts", steps=5)
    assert_same_state(tmp_path / "whole", tmp_path / "parts")
    assert result.metadata.files["generator_int8.tflite"]["psnr"] >= 35
    assert result.assessment.features == "dinov2"
    scores = score(
        np.load(settings["dataset"])["images"][:4], result, metrics=["features"], count=4
    )
    assert scores.methods["coverage"]["extractor"] == "facebook/dinov2-small"
    assert load(tmp_path / "parts").sample(3).shape == (3, *shape)
    arrays = read_last_checkpoint(tmp_path / "parts").values()
    assert not any(x.shape == (3, 3, 256, 256) or x.shape[:1] == (40,) for x in arrays)
    exported = load_networks(tmp_path / "parts/export").generator
    assert all(w.trainable or w.name.startswith("moving_") for w in exported.weights)


@slow
def test_fine_tuning_at_a_larger_size_keeps_the_weights(tmp_path, pretrained_weights):
    settings = save_images(tmp_path / "data.npz", (32, 32, 3), 12) | {"steps": 1}
    source = run(tmp_path / "small", **settings).generator
    settings |= {
        "init_from": tmp_path / "small",
        "image_size": 64,
        "learning_rate": 1e-9,
        "seed": 1,
    }
    result = run(tmp_path / "large", **settings)
    for name in ("stem", "up1", "up2"):
        kernels = (network.get_layer(name).kernel.numpy() for network in (source, result.generator))
        np.testing.assert_allclose(*kernels, atol=1e-6)


@slow
def test_step_on_two_replicas_equals_that_on_one(tmp_path, pretrained_weights, monkeypatch):
    settings = save_images(tmp_path / "data.npz", (16, 16, 3)) | {"variant": "mcgan", "steps": 1}
    settings |= {"optimizer": "sgd", "precision": "float32", "batch_size": 4}
    monkeypatch.setattr("tfgan_zoo.training.session.finalize_run", lambda *_: None)
    run(tmp_path / "one", **settings)
    assert "2 CPU replicas" in run_python(ON_TWO_REPLICAS, tmp_path / "two", json.dumps(settings))
    one, two = (read_last_checkpoint(tmp_path / name) for name in ("one", "two"))
    for name in (name for name in one if "generator_optimizer/momentum" in name):
        scale = np.abs(one[name]).max()
        np.testing.assert_allclose(two[name], one[name], atol=0.02 * scale, err_msg=name)
