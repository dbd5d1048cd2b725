"""`run` with the user's own data, networks, variants and callbacks."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import assert_same_state, build_dense_networks, run_command
from tfgan_zoo import ZooError, load, load_networks, run
from tfgan_zoo.data.sources import load_dataset, resolve_source
from tfgan_zoo.latents import generate_latents

POINTS = np.float32(np.random.default_rng(0).normal(2, 1, (64, 3)))
IMAGES = np.random.default_rng(0).integers(0, 256, (20, 8, 8, 3), np.uint8)
LABELS = np.arange(20) % 2
USER_CODE = """
import keras
from tfgan_zoo import Option
from tfgan_zoo.variants import McGAN

class Scaled(McGAN):
    settings = {"scale": Option(1.0, "Multiplies the logged value.", minimum=0)}

    def train_step(self, batch):
        probe = keras.ops.array(self.scale * self.critic_width)
        return super().train_step(batch) | {"probe": probe}

def build_networks(architecture):
    class Generator(keras.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.dense = keras.layers.Dense(3)

        def call(self, latents):
            return self.dense(latents)

    return Generator(), keras.Sequential([keras.layers.Dense(architecture.critic_outputs)])
"""


@pytest.mark.parametrize(
    "data",
    [
        (IMAGES, LABELS),
        tf.data.Dataset.from_tensor_slices((IMAGES, LABELS)).shuffle(20),
        tf.data.Dataset.from_tensor_slices((np.float32(IMAGES), np.eye(2)[LABELS])).batch(7),
        tf.data.Dataset.from_tensor_slices({"image": IMAGES / 255, "label": LABELS}),
    ],
)
def test_python_data_keeps_pixels_and_labels_in_a_stable_order(data):
    first, second = (load_dataset(resolve_source(data)) for _ in range(2))
    assert first.digest == second.digest
    actual = {
        image.tobytes(): label for image, label in zip(first.examples, first.labels, strict=True)
    }
    assert actual == {image.tobytes(): label for image, label in zip(IMAGES, LABELS, strict=True)}


def test_keras_networks_on_an_array_resume_exactly_and_export(tmp_path):
    def run_steps(name, steps):
        generator, critic = build_dense_networks()
        critic = keras.Sequential([keras.Input((3,)), keras.layers.Dropout(0.3), critic])
        return run(
            tmp_path / name,
            dataset=POINTS,
            generator=generator,
            critic=critic,
            steps=steps,
            decay=0,
        )

    result = run_steps("whole", 8)
    run_steps("parts", 3)
    run_steps("parts", 8)
    assert_same_state(tmp_path / "whole", tmp_path / "parts")
    for generator in (result.generator, load_networks(tmp_path / "parts").generator):
        np.testing.assert_allclose(
            generator(generate_latents(0, 5, 4)), load(result.workdir).sample(5), atol=1e-5
        )
    assert result.critic(POINTS).shape == (64, 1)
    with pytest.raises(ZooError, match="custom network"):
        run(tmp_path / "whole", steps=9)


def test_invalid_python_arguments_name_the_cause(tmp_path):
    generator, critic = build_dense_networks(dimensions=2)
    for arguments, expected_message in [
        (
            {"dataset": POINTS, "generator": generator, "critic": critic},
            r"\(2,\), and the data \(3,\)",
        ),
        ({"dataset": POINTS, "generator": generator}, "both generator and critic"),
        ({"dataset": tf.data.Dataset.from_tensor_slices(POINTS).repeat()}, "infinite"),
        ({"dataset": POINTS, "network": lambda: None}, "must give a Keras generator and critic"),
    ]:
        with pytest.raises(ZooError, match=expected_message):
            run(tmp_path / "run", steps=1, **arguments)


def test_callbacks_get_epochs_and_can_set_rates_and_stop(tmp_path):
    history, weights = keras.callbacks.History(), []

    class Stop(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            weights.append([weight.numpy() for weight in self.model.trainable_weights])
            self.model.stop_training = epoch == 2

    scheduler = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * (epoch < 2))
    settings = {"network": "mlp", "width": 0.1, "batch_size": 16, "steps": 100}
    result = run(tmp_path, dataset=POINTS, callbacks=[scheduler, history, Stop()], **settings)
    assert (result.metadata.training["steps"], len(history.history["critic_loss"])) == (12, 3)
    assert not np.array_equal(weights[0][0], weights[1][0])
    np.testing.assert_equal(weights[1], weights[2])


def test_custom_variant_inherits_and_declares_settings(tmp_path):
    (tmp_path / "mine.py").write_text(USER_CODE)
    np.save(tmp_path / "points.npy", POINTS)
    (tmp_path / "mine.yaml").write_text("variant: mine.py:Scaled\nscale: 5\nform: dual\n")
    flags = {"network": "mine.py:build_networks", "dataset": "points.npy", "workdir": "run"}
    result = run_command("train", cwd=tmp_path, preset="mine.yaml", scale=2, steps=2, **flags)
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[-1])["probe"] == 32
    settings = json.loads((tmp_path / "run/settings.json").read_text())["settings"]
    assert (settings["form"], settings["scale"], settings["features"]) == ("dual", 2, 16)
    assert load(tmp_path / "run").sample(2).shape == (2, 3)
