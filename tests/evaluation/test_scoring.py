import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.helpers import assert_cli_error, run_command
from tfgan_zoo import ZooError, load, load_networks, score
from tfgan_zoo.evaluation import comparison
from tfgan_zoo.metrics import distances, extractors


@pytest.fixture(scope="module")
def extractor(tmp_path_factory):
    """A user's own SavedModel, whose features are the means of an image's rows."""
    module, directory = tf.Module(), str(tmp_path_factory.mktemp("models") / "rows")

    @tf.function(input_signature=[tf.TensorSpec((None, 12, 12, 3))])
    def serve(images):
        rows = tf.reduce_mean(images, (2, 3))
        return {"features": rows, "logits": 9 * rows}

    tf.saved_model.save(module, directory, serve)
    return directory


def test_model_scores_as_its_samples_do_at_any_batch_size(
    finished_run, shapes_file, extractor, tmp_path
):
    np.save(tmp_path / "generated.npy", generated := load(finished_run).sample(150))
    direct = score(shapes_file, finished_run, extractor=extractor, count=150)
    saved = score(
        shapes_file, samples=tmp_path / "generated.npy", extractor=extractor, batch_size=7
    )
    for name in ("frechet_distance", "kid", "recall", "inception_score", "sliced_wasserstein"):
        assert saved.values[name] == pytest.approx(direct.values[name], rel=1e-5)
    rows = np.load(shapes_file)["images"].mean(axis=2) / 255, generated.mean(axis=(2, 3)) / 255
    assert direct.values["frechet_distance"] == pytest.approx(
        distances.compute_frechet_distance(*rows), 1e-3
    )
    assert direct.methods["kid"] == {"extractor": "rows", "samples": 150, "real": 600}


@pytest.mark.parametrize("rows", [[0, 1], range(40), [0] * 40], ids=["2", "40", "collapsed"])
def test_tiny_and_collapsed_sets_get_finite_scores_and_a_warning(
    shapes_file, extractor, tmp_path, rows
):
    np.save(path := tmp_path / "few.npy", np.load(shapes_file)["images"][list(rows)])
    for dataset in (shapes_file, path):
        scores = score(dataset, samples=path, extractor=extractor)
        assert len(scores.values) == 16
        assert np.isfinite(list(scores.values.values())).all()
        assert any("too few to trust" in warning for warning in scores.warnings)
        assert not scores.values["memorisation_passes"]


def test_test_split_is_used_and_its_features_are_cached(extractor, tmp_path, monkeypatch):
    dark = np.random.default_rng(0).integers(0, 50, (30, 12, 12), np.uint8)
    light = dark + 200
    np.savez(tmp_path / "both.npz", x_train=dark, x_test=light)
    np.save(tmp_path / "light.npy", light)
    titles, extract = [], extractors.Extractor.extract
    monkeypatch.setattr(
        extractors.Extractor, "extract", lambda *a: titles.append(a[3]) or extract(*a)
    )
    for _ in range(2):
        scores = score(tmp_path / "both.npz", samples=tmp_path / "light.npy", extractor=extractor)
        assert (scores.split, scores.values["frechet_distance"]) == (
            "test",
            pytest.approx(0, abs=1e-6),
        )
    assert titles == ["Real features", "Sample features", "Sample features"]


def test_command_scores_without_a_download(finished_run, shapes_file, tmp_path):
    flags = {"model": finished_run, "dataset": shapes_file, "count": 50}
    result = run_command("evaluate", "--json", extractor="none", pairs=tmp_path / "a.png", **flags)
    assert json.loads(result.stdout)["methods"]["parzen"]["samples"] == 50
    assert "too few to trust" in result.stderr
    assert Image.open(tmp_path / "a.png").width == 8 * 14 - 2
    assert "sliced Wasserstein" in run_command("evaluate", extractor="none", **flags).stdout
    offline = run_command("evaluate", env={"HF_HUB_CACHE": str(tmp_path)}, **flags)
    assert_cli_error(offline, "could not fetch", "--extractor=none")


def test_mixture_modes_are_counted():
    scores = score("ring8", samples="ring8", count=2500).values
    assert (scores["modes"], scores["high_quality"]) == (8, pytest.approx(0.989, abs=0.007))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"dataset": "ring8"}, "cannot be scored on 2-dimensional points"),
        ({"metrics": ["modes"]}, "needs --dataset=ring8"),
        ({"metrics": ["parsen"]}, "did you mean parzen"),
        ({"extractor": "resnet"}, "did you mean resnet18"),
        ({"extractor": "."}, "not a SavedModel"),
        ({"samples": "ring8"}, "either"),
        ({"count": 1}, "between 2 and"),
    ],
    ids=str,
)
def test_invalid_arguments_name_the_cause(finished_run, shapes_file, options, expected_message):
    with pytest.raises(ZooError, match=expected_message):
        score(**{"dataset": shapes_file, "model": finished_run, "extractor": "none"} | options)


def test_compare_tabulates_and_resumes(tmp_path, small_settings, extractor):
    settings = small_settings | {"steps": 3, "network": "mlp", "features": 5}
    arguments = ["gan", "mcgan"], tmp_path, 2, extractor, 60
    table = comparison.run_comparison(*arguments, **settings)
    runs = json.loads((tmp_path / "results.json").read_text())["results"]["mcgan"]
    values = [record["frechet_distance"] for record in runs]
    mean, spread = table.splitlines()[3].split(" | ")[1].split(" ± ")
    assert float(mean) == pytest.approx(np.mean(values), rel=0.01)
    assert float(spread) == pytest.approx(np.std(values, ddof=1), rel=0.06)
    assert all(Image.open(tmp_path / name).width > 200 for name in ("scores.png", "samples.png"))
    kept = (tmp_path / "gan/seed0/scores.json").stat().st_mtime_ns
    shutil.rmtree(tmp_path / "mcgan/seed1")
    assert comparison.run_comparison(*arguments, **settings) == table
    assert (tmp_path / "gan/seed0/scores.json").stat().st_mtime_ns == kept
    for variants, expected_message in (
        (["gan", "wgann"], "did you mean wgan"),
        (["gan"], "none of these"),
    ):
        with pytest.raises(ZooError, match=expected_message):
            comparison.run_comparison(variants, tmp_path / "other", **settings)
    assert not (tmp_path / "other").exists()


def test_gray_samples_do_not_match_color_data():
    colors = (
        np.random.default_rng(0)
        .integers(0, 256, (50, 1, 1, 3), np.uint8)
        .repeat(16, 1)
        .repeat(16, 2)
    )
    gray = np.array([Image.fromarray(image).convert("L") for image in colors])[..., None]
    options = {"extractor": "none", "metrics": ["sliced_wasserstein"]}
    actual, expected = (
        score(colors, samples=x, **options).values for x in (gray, gray.repeat(3, 3))
    )
    assert actual == expected
    assert actual["sliced_wasserstein"] > 1


def test_memorisation_has_no_verdict_on_other_data(finished_run):
    other = np.random.default_rng(0).integers(0, 256, (50, 12, 12), np.uint8)
    scores = score(other, finished_run, extractor="none", metrics=["memorisation"], count=50)
    assert scores.values["memorisation_passes"] is None
    assert "unknown" in scores.table()


def test_score_accepts_arrays_samplers_and_keras_models(finished_run, shapes_file):
    options = {"extractor": "none", "metrics": ["sliced_wasserstein"], "count": 40}
    expected = score(shapes_file, finished_run, **options).values
    sampler, images = load(finished_run), np.load(shapes_file)["images"]
    for model in (sampler, sampler.sample(40), load_networks(finished_run).generator):
        assert score(images, model, **options).values == pytest.approx(expected, rel=0.01)


def test_compare_sweeps_presets_and_keeps_budgets_and_scores_current(tmp_path, small_settings):
    images = np.load(small_settings["dataset"])["images"]
    np.savez(data := tmp_path / "data.npz", x_train=images, x_test=images[:50])
    settings = small_settings | {"dataset": data, "network": "mlp", "seeds": 1, "count": 20}
    settings |= {
        "presets": ["mcgan_nuclear"],
        "sweep": {"matching": ["mean", "both"]},
        "extractor": "none",
    }
    table = comparison.run_comparison(workdir=tmp_path, steps=2, **settings)
    assert [row.split(" | ")[0] for row in table.splitlines()[2:4]] == [
        "| mcgan_nuclear matching=mean",
        "| mcgan_nuclear matching=both",
    ]
    assert comparison.run_comparison(workdir=tmp_path, **settings) == table
    np.savez(data, x_train=images, x_test=255 - images[:50])
    assert comparison.run_comparison(workdir=tmp_path, steps=2, **settings) != table
    for budget in ({"steps": 1}, {"seconds": 1}):
        with pytest.raises(ZooError, match="was trained with --steps=2"):
            comparison.run_comparison(workdir=tmp_path, **budget, **settings)
    (tmp_path / "results.json").unlink()
    with pytest.raises(ZooError, match="table.md is not part of a comparison"):
        comparison.run_comparison(workdir=tmp_path, **settings)
