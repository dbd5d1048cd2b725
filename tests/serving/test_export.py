import dataclasses
import io
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import tfgan_zoo
from tests.helpers import run_python
from tfgan_zoo import ZooError, load
from tfgan_zoo.latents import generate_labels, generate_latents
from tfgan_zoo.serving import export as exporting
from tfgan_zoo.serving.keras_models import load_servable
from tfgan_zoo.serving.sampler import Sampler
from tfgan_zoo.serving.sampling import SampleOptions, write_samples
from tfgan_zoo.storage import files
from tfgan_zoo.storage.metadata import build_generator_metadata


@pytest.fixture
def run_directory(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


def test_checkpoint_saved_model_and_tflite_give_the_same_pixels(run_directory, tmp_path):
    from_run = load(run_directory).sample(50, seed=3).astype(int)
    single = shutil.move(run_directory / "export", tmp_path / "single")
    for model in (run_directory, single / "saved_model", single / "generator.tflite"):
        assert np.abs(load(model).sample(50, seed=3) - from_run).max() <= 1
    error = load(single / "generator_int8.tflite").sample(50, seed=3) - from_run
    assert 0 < np.sqrt(np.square(error).mean()) < 255 * 10 ** (-35 / 20)


def test_saved_model_needs_tensorflow_alone(finished_run, tmp_path):
    np.savez(
        tmp_path / "in.npz", latents=generate_latents(1, 5, 16), labels=generate_labels(1, 5, 2)
    )
    run_python(
        "import sys, numpy, tensorflow as tf; sys.modules['tfgan_zoo'] = None\n"
        "model = tf.saved_model.load(sys.argv[1])\n"
        "images = model.signatures['serving_default'](**numpy.load(sys.argv[2]))['images']\n"
        "numpy.save(sys.argv[3], images)",
        finished_run / "export/saved_model",
        tmp_path / "in.npz",
        tmp_path / "out.npy",
    )
    actual = np.load(tmp_path / "out.npy") * 255
    np.testing.assert_allclose(actual, load(finished_run).sample(5, seed=1), atol=0.51)


def test_sampling_imports_only_litert_numpy_and_pillow(finished_run, tmp_path):
    code = (
        "import sys; before = set(sys.modules)\n"
        "from tfgan_zoo import sample; sample.FLAGS(sys.argv); sample.main()\n"
        "new = {name.split('.')[0] for name in set(sys.modules) - before}\n"
        "print(*new - sys.stdlib_module_names)"
    )
    _, line = run_python(code, f"--model={finished_run}", f"--output={tmp_path}/a.png").splitlines()
    libraries = {name for name in line.split() if not name.startswith("_") and "cython" not in name}
    assert libraries == {"tfgan_zoo", "absl", "ai_edge_litert", "numpy", "PIL"}


def test_versions_for_tensorflow_serving_accumulate(finished_run, tmp_path):
    servable = load_servable(finished_run)
    (tmp_path / "9").mkdir()
    assert [*exporting.export_version(servable, tmp_path).files] == ["10"]
    assert [*exporting.export_version(servable, tmp_path).files] == ["11"]
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"9", "10", "11"}
    expected = load(tmp_path).sample(3, labels=1)
    png = tf.saved_model.load(str(tmp_path / "10")).signatures["png"]
    pngs = png(latents=generate_latents(0, 3, 16), labels=np.int32([1, 1, 1]))["png_bytes"].numpy()
    np.testing.assert_array_equal([Image.open(io.BytesIO(x)) for x in pngs], expected[..., 0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="labels must be"):
        png(latents=generate_latents(0, 1, 16), labels=np.int32([2]))


def test_tflite_files_have_builtin_ops_a_static_batch_and_no_batch_norm(finished_run):
    for name in ("generator.tflite", "generator_int8.tflite"):
        interpreter = Interpreter(str(finished_run / "export" / name))
        assert {int(x["shape_signature"][0]) for x in interpreter.get_input_details()} == {1}
        ops = [op["op_name"] for op in interpreter._get_ops_details()]
        assert all(op.isupper() for op in ops)
        # Were a batch norm left, its multiplication would follow a convolution.
        assert all(after != "MUL" for op, after in itertools.pairwise(ops[:-7]) if op == "CONV_2D")
        assert "RSQRT" not in ops


def test_samples_do_not_depend_on_the_count(finished_run):
    sampler = load(finished_run)
    many = sampler.sample(sampler.batch_size + 3, seed=9)
    np.testing.assert_array_equal(sampler.sample(3, seed=9), many[:3])
    inputs = sampler.make_inputs(3, 9, sampler.batch_size)
    np.testing.assert_array_equal(sampler.generate(**inputs), many[-3:])


def test_labels_choose_the_class_by_name_or_number(finished_run):
    sampler = load(finished_run)
    down = sampler.sample(40, labels="down")
    np.testing.assert_array_equal(down, sampler.sample(40, labels=[1] * 40))
    assert down.std(axis=1).mean() < down.std(axis=2).mean() / 2
    across = sampler.sample(40, labels=0)
    assert across.std(axis=2).mean() < across.std(axis=1).mean() / 2
    for labels, expected_message in (
        ("dwon", "did you mean down"),
        (2, "0 to 1"),
        ([0], "1 labels"),
    ):
        with pytest.raises(ZooError, match=expected_message):
            sampler.sample(2, labels=labels)


def test_every_output_holds_the_pixels_that_the_api_gives(finished_run, tmp_path):
    sampler = load(finished_run)
    expected = sampler.sample(5, 2)
    for name in ("a.npy", "a.png", "a.gif", "each/"):
        write_samples(SampleOptions(finished_run, f"{tmp_path}/{name}", 5, 2))
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), expected)
    each = [np.asarray(Image.open(path)) for path in sorted((tmp_path / "each").iterdir())]
    np.testing.assert_array_equal(each, expected[..., 0])
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "a.png"))[14:, 14:26], each[4])
    with Image.open(tmp_path / "a.gif") as gif:
        gif.seek(4)
        np.testing.assert_array_equal(gif.convert("L"), each[4])
    for name, count, expected_message in (
        ("a.txt", 1, "must end in"),
        ("a.png", 10**9, "too many"),
        ("a.npz", 10**9, "up to 1,000,000"),
    ):
        with pytest.raises(ZooError, match=expected_message):
            write_samples(SampleOptions(finished_run, str(tmp_path / name), count))


def test_export_replaces_only_its_own_files(run_directory, tmp_path):
    servable, directory = load_servable(run_directory), run_directory / "export"
    (directory / "notes.txt").write_text("mine")
    before = {path.name for path in directory.glob("[!.]*")}
    exporting.export_servable(servable, directory, ["tflite_float16"])
    names = {path.name for path in directory.glob("[!.]*")}
    assert names == before | {"generator_float16.tflite"}
    (directory / "web").mkdir()
    exporting.export_servable(servable, directory, ["tflite"])
    assert (directory / "web").exists()
    for name in ("model.json", "generator.tflite"):
        (foreign_directory := tmp_path / f"has {name}").mkdir()
        (foreign_directory / name).write_text("{}")
        with pytest.raises(ZooError, match=name):
            exporting.export_servable(servable, foreign_directory, ["tflite"])
        assert (foreign_directory / name).read_text() == "{}"


def test_failed_verification_preserves_previous_export(run_directory, monkeypatch):
    monkeypatch.setitem(exporting.MIN_PSNR, "tflite_int8", 200)
    before = (run_directory / "export/model.json").read_text()
    with pytest.raises(ZooError, match="PSNR"):
        exporting.export_servable(
            load_servable(run_directory), run_directory / "export", ["tflite_int8"]
        )
    assert (run_directory / "export/model.json").read_text() == before
    assert (run_directory / "export/saved_model").exists()


def test_interrupted_export_is_completed_on_read(run_directory, monkeypatch):
    servable = load_servable(run_directory)
    renamed = dataclasses.replace(servable.metadata, class_names=("new", "names"))
    rename = Path.rename

    def crash(source, target):
        if Path(target) == run_directory / "export/generator.tflite":
            raise KeyboardInterrupt
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", crash)
        exporting.export_servable(
            dataclasses.replace(servable, metadata=renamed), run_directory / "export", ["tflite"]
        )
    assert load(run_directory).metadata.class_names == ("new", "names")
    assert load(run_directory / "export/generator_int8.tflite").metadata.class_names == (
        "new",
        "names",
    )


def test_generator_that_is_not_finite_is_never_exported(finished_run, tmp_path):
    servable = load_servable(finished_run)
    servable.module.weights[-1].assign(np.full(servable.module.weights[-1].shape, np.nan))
    with pytest.raises(ZooError, match="not finite"):
        exporting.export_servable(servable, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_corrupt_and_newer_models_name_the_cause(run_directory):
    export = run_directory / "export"
    (export / "generator.tflite").write_bytes((export / "generator.tflite").read_bytes()[:999])
    (export / "saved_model/saved_model.pb").write_text("junk")
    for model, expected_message in (
        (run_directory, "truncated"),
        (export / "saved_model", "corrupt"),
    ):
        with pytest.raises(ZooError, match=expected_message):
            tfgan_zoo.load(model)
    metadata = json.loads((export / "model.json").read_text())
    (export / "model.json").write_text(json.dumps(metadata | {"format_version": 3}))
    with pytest.raises(ZooError, match="upgrade"):
        load(run_directory)


def test_color_error_is_weighted_by_alpha():
    expected = np.float32([[[[0, 0, 0, 0], [0, 0, 0, 0.5]]]])
    off = expected + np.float32([0.2, 0.2, 0.2, 0])
    for channels, largest in ((4, 0.1), (3, 0.2)):
        written = Sampler(
            build_generator_metadata(1, (1, 2, channels)), lambda n=channels: off[..., :n]
        )
        check = exporting.verify_sampler(written, {}, expected[..., :channels])
        assert check["largest_error"] == pytest.approx(largest)


def test_threads_give_the_samples_of_one_thread_in_order():
    sampler = load("mnist/best")
    single, several = (dataclasses.replace(sampler, thread_count=count) for count in (1, 4))
    expected = single.sample(9 * sampler.batch_size + 1)
    np.testing.assert_array_equal(several.sample(len(expected)), expected)
    np.testing.assert_array_equal(
        several.generate(**sampler.make_inputs(len(expected), 0)), expected
    )


def test_reexport_preserves_added_files_edits_and_formats(run_directory):
    directory = run_directory / "export"
    exporting.export_servable(load_servable(run_directory), directory, ["web"])
    user_files = [
        directory / name for name in ("web/img/logo.png", "web/style.css", "saved_model/NOTES")
    ]
    for path in user_files:
        path.parent.mkdir(exist_ok=True)
        path.write_text("user content")
    for steps in (121, 122):
        metadata = tfgan_zoo.run(run_directory, steps=steps).metadata
        assert [path.read_text() for path in user_files] == ["user content"] * 3
    assert set(metadata.files) == {
        "saved_model",
        "generator.tflite",
        "generator_int8.tflite",
        "web",
    }
    assert load(directory / "web").metadata.training["steps"] == 122
    assert metadata.files["generator_int8.tflite"]["min_runtime_version"] == "2.17.0"


def test_export_into_a_run_is_rejected(run_directory):
    for directory in (run_directory, run_directory / "export"):
        with pytest.raises(ZooError, match="run"):
            exporting.validate_output_directory(directory, "mnist/best")
    exporting.validate_output_directory(run_directory / "export", run_directory)


def test_run_resolves_to_its_latest_training(run_directory, monkeypatch):
    shutil.copytree(run_directory / "export", run_directory, dirs_exist_ok=True)
    monkeypatch.setattr("tfgan_zoo.training.session.finalize_run", lambda *_: None)
    tfgan_zoo.run(run_directory, steps=123)
    assert load(run_directory).metadata.training["steps"] == 123
    assert load_servable(run_directory).metadata.training["steps"] == 123


def test_sampling_into_a_directory_never_overwrites(finished_run, tmp_path):
    for label, count in (("across", 3), ("down", 2), ("across", 3), ("down", 2)):
        write_samples(SampleOptions(finished_run, f"{tmp_path}/", count, label=label))
    actual = [np.asarray(Image.open(path))[..., None] for path in sorted(tmp_path.iterdir())]
    expected = [*load(finished_run).sample(3, labels=0), *load(finished_run).sample(2, labels=1)]
    np.testing.assert_array_equal(actual, expected)


def test_concurrent_writers_use_separate_temporary_files(tmp_path):
    with files.open_atomic(tmp_path / "a") as file:
        file.write(b"first")
        files.write_atomic(tmp_path / "a", b"the second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]
