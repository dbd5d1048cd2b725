import json
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, spatial

from tests.helpers import run_command
from tfgan_zoo import run
from tfgan_zoo.data.sources import load_dataset
from tfgan_zoo.metrics import distances, modes, perceptual
from tfgan_zoo.training.monitor import Monitor


@given(st.integers(0, 1000), st.floats(0, 3))
def test_energy_distance_matches_scipy(seed, shift):
    real, fake = np.random.default_rng(seed).normal(size=(2, 9, 3)) + [[[0]], [[shift]]]
    within_real, within_fake = (spatial.distance.pdist(x).mean() for x in (real, fake))
    between = spatial.distance.cdist(real, fake)[~np.eye(9, dtype=bool)].mean()
    expected = (2 * between - within_real - within_fake) / within_real
    assert distances.compute_relative_energy_distance(real, fake) == pytest.approx(
        expected, abs=1e-6
    )


@given(st.integers(0, 1000))
def test_ssim_matches_gaussian_filtering(seed):
    x, noise = np.random.default_rng(seed).uniform(0, 127, (2, 14, 17)).round()
    y = x + noise

    def compute_local_mean(values):
        return ndimage.gaussian_filter(values, 1.5, radius=5)[5:-5, 5:-5]

    a, b, aa, bb, ab = map(compute_local_mean, (x, y, x * x, y * y, x * y))
    expected = (2 * a * b + 2.55**2) * (2 * (ab - a * b) + 7.65**2)
    expected /= (a * a + b * b + 2.55**2) * (aa - a * a + bb - b * b + 7.65**2)
    actual = perceptual.compute_ssim(*(np.uint8(image)[None, ..., None] for image in (x, y)))
    assert actual.item() == pytest.approx(expected.mean(), abs=1e-4)


def test_descriptors_prefer_a_shifted_texture_to_a_blurred_one():
    texture = np.random.default_rng(0).uniform(0, 255, (32, 32, 1))
    images = np.array(
        [texture, np.roll(texture, 1, 1), ndimage.gaussian_filter(texture, (1, 1, 0))]
    )
    for vectors, nearest in (
        (images.reshape(3, -1), 1),
        (perceptual.compute_descriptors(images), 0),
    ):
        assert np.square(vectors[1:] - vectors[0]).sum(axis=1).argmin() == nearest


@given(st.integers(0, 1000))
def test_only_an_absent_class_is_missing(seed):
    labels = np.arange(400) % 4
    real, fake = np.random.default_rng(seed).normal(size=(2, 400, 64)) + 20 * np.eye(64)[labels]
    assert modes.find_missing_modes(real, fake, labels)[0] == []
    assert modes.find_missing_modes(real, fake[labels != 2], labels)[0] == [2]
    assert modes.find_missing_modes(real, fake[labels != 2], np.full(400, -1))[1] >= 0.15


@pytest.mark.parametrize("is_online", [False, True])
def test_grade_follows_the_samples(tmp_path, monkeypatch, request, is_online):
    if is_online:
        request.getfixturevalue("pretrained_weights")
    data = load_dataset("fashion_mnist_10k")
    images, labels = data.examples[::2], data.labels[::2]
    unseen, unseen_labels = data.examples[1::2], data.labels[1::2]
    order = np.random.default_rng(0).permutation(len(unseen))
    monkeypatch.setattr("tfgan_zoo.training.session.export_servable", lambda *_, **__: None)
    settings = {"dataset": (images, labels), "network": "mlp", "width": 0.1, "steps": 1}
    assessment = run(tmp_path, **settings).assessment
    assert assessment.grade == "unusable"
    assert assessment.features == ("resnet18" if is_online else "edges")
    assert bool(assessment.not_measured) != is_online
    monkeypatch.setattr(Monitor, "generate_samples", lambda _, count: unseen[order[:count]])
    assessment = run(tmp_path, **settings).assessment
    assert assessment.grade == ("good" if is_online else "rough")
    assert (assessment.missing_modes, assessment.memorized) == (False, False)
    order = order[unseen_labels[order] != 1]
    assessment = run(tmp_path, **settings).assessment
    assert (assessment.grade, assessment.missing_classes) == ("rough", ["1"])


def test_next_command_extends_the_run(tmp_path, small_settings, page):
    workdir = run(tmp_path / "my run", **small_settings | {"network": "mlp", "steps": 2}).workdir
    record = json.loads((workdir / "assessment.json").read_text())
    page.goto((workdir / "report.html").as_uri())
    assert page.inner_text("#verdict").startswith("Grade: unusable")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert all(chart.bounding_box()["width"] >= 340 for chart in page.locator("#curves img").all())
    _, _, module, *flags = shlex.split(record["next_command"])
    lines = run_command(module.removeprefix("tfgan_zoo."), *flags).stdout.splitlines()
    assert lines[0].startswith("Finished 6 steps")
    assert lines[-1].endswith("--steps=18 " + shlex.quote(f"--workdir={workdir}"))
