import json
import shutil

import keras
import numpy as np
import pytest

from tests.helpers import build_dense_networks
from tfgan_zoo import ZooError, load, load_networks, run
from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.data.indices import split_indices
from tfgan_zoo.data.sources import load_dataset
from tfgan_zoo.serving.export import export_servable
from tfgan_zoo.serving.keras_models import load_servable
from tfgan_zoo.storage.checkpoints import load_latest_checkpoint
from tfgan_zoo.storage.run_directory import RunDirectory
from tfgan_zoo.training import trainer
from tfgan_zoo.training.monitor import Monitor
from tfgan_zoo.training.report import summarize_run
from tfgan_zoo.training.step_runner import StepRunner
from tfgan_zoo.variants import GAN


def test_held_out_examples_do_not_affect_weights(tmp_path, small_settings, shapes_file):
    arrays = dict(np.load(shapes_file))
    arrays["images"][split_indices(load_dataset(shapes_file), 30).held_out] = 255
    np.savez(tmp_path / "changed.npz", **arrays)
    for name, data in (("a", shapes_file), ("b", tmp_path / "changed.npz")):
        run(tmp_path / name, **small_settings | {"dataset": data, "steps": 30, "augment": "off"})
    np.testing.assert_array_equal(*(load(tmp_path / name).sample(8) for name in "ab"))
    first, second = (RunDirectory(tmp_path / name).read_metrics()[-1] for name in "ab")
    assert second["sliced_wasserstein"] > 2 * first["sliced_wasserstein"]


def test_rare_class_keeps_an_example_to_train_on():
    labels = np.minimum(np.arange(200), 150)
    split = split_indices(Dataset(np.zeros((200, 2)), labels, (), ""), 40)
    assert (len(split.held_out), set(labels[split.training])) == (40, set(range(151)))


def test_validation_metrics_match_numpy():
    model = GAN(*build_dense_networks())
    training, validation = np.float32(np.random.default_rng(0).normal(size=(2, 50, 3)))
    actual = {
        name: float(value)
        for name, value in model.compute_validation_metrics(training, validation).items()
    }
    real, fake = (x.numpy()[:, 0] for x in model._compute_validation_outputs(validation))
    value = -np.logaddexp(0, -real).mean() - np.logaddexp(0, fake).mean()
    expected = {"value": value, "jsd_bound": value / 2 + np.log(2)}
    expected["accuracy"] = np.mean([real > 0, fake < 0])
    expected["overfit"] = (model.critic(training).numpy() > real).mean()
    assert actual == pytest.approx(expected, abs=1e-5)


def test_regressed_run_exports_best_checkpoint(finished_run, tmp_path, monkeypatch):
    workdir, step = shutil.copytree(finished_run, tmp_path / "run"), StepRunner.run_steps

    def corrupt_weights(runner, first_step, rates):
        logs = step(runner, first_step, rates)
        for weights in (runner.model.generator.trainable_weights, runner.model.average.means):
            weights[-1].assign([9, -9, -9, 9])
        return logs

    monkeypatch.setattr(StepRunner, "run_steps", corrupt_weights)
    metadata = run(workdir, steps=124).metadata
    assert metadata.training["steps"] == 124 > metadata.training["exported_step"]
    np.testing.assert_allclose(load(workdir).sample(9), load(workdir / "best").sample(9), atol=1)
    assert "are worse" in (workdir / "report.html").read_text()
    assert run(workdir).was_finished
    networks = (load_networks(path).generator for path in (workdir, workdir / "export"))
    np.testing.assert_allclose(*(generator.get_weights()[-1] for generator in networks), atol=1e-6)


def test_best_checkpoint_is_latest_within_score_tolerance(tmp_path, small_settings, monkeypatch):
    scores = iter([2.0, 1.0, 1.2, 1.25, 1.5, 1.6])
    monkeypatch.setattr(trainer, "_CALL_SECONDS", 1e-9)
    monkeypatch.setattr(trainer, "get_evaluation_interval", lambda *_: 0)
    monkeypatch.setattr(Monitor, "score_samples", lambda *_: next(scores))
    metadata = run(tmp_path / "run", **small_settings | {"steps": 6, "network": "mlp"}).metadata
    best = load_latest_checkpoint(tmp_path / "run/best").progress
    assert (best.step, best.best_score) == (4, 1.0)
    assert metadata.training["exported_step"] == 6


def test_augmentation_increases_on_overfitting(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "get_evaluation_interval", lambda *_: 999)
    noise = np.random.default_rng(0).integers(0, 256, (40, 8, 8), np.uint8)
    np.save(tmp_path / "noise.npy", noise)
    run(
        tmp_path / "run",
        dataset=tmp_path / "noise.npy",
        network="mlp",
        width=0.25,
        steps=500,
        held_out=20,
    )
    assert RunDirectory(tmp_path / "run").read_metrics()[-1]["augment_probability"] >= 0.1


@pytest.mark.parametrize(
    ("last", "expected_message"),
    [
        ({"sliced_wasserstein": 1}, "still improving"),
        ({"sliced_wasserstein": 2}, "levelled off"),
        ({"diversity": 0.1}, "collapsed"),
        ({"held_out_accuracy": 0.52}, "barely tell"),
        ({"held_out_overfit": 0.9}, "overfitted"),
    ],
)
def test_summary_follows_the_metrics(last, expected_message):
    first = {"step": 10, "sliced_wasserstein": 2}
    assert expected_message in " ".join(
        summarize_run([first, first | {"step": 20} | last], 20, None)
    )


def test_report_is_self_contained_and_escapes_names(tmp_path, small_settings, page):
    name = "<img src=x onerror=alert(1)>"
    shutil.copy(small_settings["dataset"], data := tmp_path / f"{name}.npz")
    run(tmp_path / name, **small_settings | {"dataset": data, "steps": 2, "network": "mlp"})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / name / "report.html").as_uri())
    assert page.inner_text("h1") == f"gan in {name}"
    assert "too short" in page.inner_text("#verdict")
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
    assert len(widths) >= 4
    assert all(widths)
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    assert json.loads((tmp_path / name / "settings.json").read_text())["settings"]["held_out"] == 30


def test_generator_that_copies_its_training_images_is_not_exported(tmp_path):
    images = np.asarray(load_dataset("fashion_mnist_10k").examples[:6])

    def build_networks():
        dense = keras.layers.Dense(784, kernel_initializer="zeros")
        generator = keras.Sequential([keras.Input((4,)), dense, keras.layers.Reshape((28, 28, 1))])
        dense.bias.assign(images[0].ravel() / 127.5 - 1)
        critic = [keras.Input((28, 28, 1)), keras.layers.Flatten(), keras.layers.Dense(1)]
        return generator, keras.Sequential(critic)

    settings = {"dataset": images, "network": build_networks, "steps": 2, "batch_size": 4}
    with pytest.raises(ZooError, match="copies its training data.*--allow_copies"):
        run(tmp_path, **settings)
    with pytest.raises(ZooError, match="copies its training data"):
        export_servable(load_servable(tmp_path), tmp_path / "other")
    assert not (tmp_path / "export").exists()
    assert "saved_model" in run(tmp_path, allow_copies=True, **settings).metadata.files
