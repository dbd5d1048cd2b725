"""The generators that ship with the package."""

import re

import numpy as np
import pytest

from tests.helpers import ROOT
from tfgan_zoo import load, run
from tfgan_zoo.config import catalog, presets
from tfgan_zoo.data.sources import load_dataset
from tfgan_zoo.metrics.neighbours import iterate_squared_distances
from tfgan_zoo.serving.keras_models import load_servable

DIRECTORIES = catalog.list_pretrained()


def test_pretrained_models_are_listed_and_fit_the_size_limit():
    assert set(DIRECTORIES) == {
        *(f"fashion_mnist/{name}" for name in ("best", "gan", "mcgan")),
        *("mnist/best", "mnist/mcgan", "cifar10/best", "flowers/mcgan", "flowers/srgan"),
    }
    assert sum(path.stat().st_size for path in (ROOT / "export/pretrained").rglob("*")) < 50e6


@pytest.mark.parametrize("name", DIRECTORIES)
def test_files_agree_with_each_other_and_with_the_preset(name):
    preset, directory = presets.read_preset(name.replace("/", "_")), DIRECTORIES[name]
    metadata = load(name).metadata

    def compute_outputs(model):
        if metadata.translation:
            return load(model).translate(load("flowers/mcgan").sample(4)[:, ::4, ::4]).astype(int)
        return load(model).sample(64 if metadata.shape[0] <= 32 else 8).astype(int)

    expected = compute_outputs(name)
    assert np.abs(compute_outputs(directory / "saved_model") - expected).max() <= 1
    error = compute_outputs(directory / "generator_int8.tflite") - expected
    assert np.sqrt(np.square(error).mean()) < 255 * 10 ** (-35 / 20)
    class_count = 5 if name.startswith("flowers") else 10
    assert len(metadata.class_names) == class_count * preset.get("conditional", False)
    assert metadata.training["variant"] == preset["variant"]
    last_preset = re.findall(r"--preset=(\w+)", (directory / "README.md").read_text())[-1]
    preset = presets.read_preset(last_preset)
    (budget,) = preset.keys() & {"steps", "seconds"}
    assert int(metadata.training[budget]) == preset[budget]


def test_nearest_real_image_has_the_requested_class():
    real, labels = load_dataset("fashion_mnist_10k"), np.arange(300) % 10
    samples = load("fashion_mnist/best").sample(300, labels=[real.class_names[n] for n in labels])
    flat = (np.float32(images).reshape(len(images), -1) for images in (samples, real.examples))
    nearest = np.concatenate(
        [block.argmin(axis=1) for _, block in iterate_squared_distances(*flat)]
    )
    assert np.mean(real.labels[nearest] == labels) > 0.7


def test_fine_tuning_starts_from_a_name(tmp_path):
    run(tmp_path / "run", init_from="mnist/mcgan", steps=1, batch_size=8, learning_rate=1e-9)
    kernels = (
        load_servable(model).get_weights()[-2] for model in (tmp_path / "run", "mnist/mcgan")
    )
    np.testing.assert_allclose(*kernels, atol=1e-6)
