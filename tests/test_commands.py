import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from tests.helpers import COMMANDS, ROOT, assert_cli_error, run_command, run_python
from tfgan_zoo import load


def test_train_and_sample_from_a_wheel(tmp_path):
    source, site, working_directory = (
        tmp_path / name for name in ("source", "site", "working_directory")
    )
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
        modules = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("tfgan_zoo/**/*.py")}
        assert modules <= set(wheel.namelist())
    assert [path.name for path in site.iterdir() if "dist-info" not in path.name] == ["tfgan_zoo"]
    working_directory.mkdir()
    environment = {"cwd": working_directory, "env": {"PYTHONPATH": str(site)}}

    result = run_command("train", preset="mcgan_nuclear", seconds=2, **environment)
    assert result.returncode == 0, result.stderr
    assert re.search(r"left.*images/s.*critic.*generator", result.stderr)
    for line in filter(None, result.stderr.splitlines()):
        assert re.match(r"Data:|Training|Exporting| *\d+%\|", line)
    workdir = working_directory / "runs/fashion_mnist_10k-mcgan"
    assert load(workdir).metadata.training["seconds"] >= 2
    suggested = shlex.split(result.stdout.partition("Next: python -m tfgan_zoo.")[2])
    assert suggested == ["train", "--seconds=6", "--workdir=runs/fashion_mnist_10k-mcgan"]
    assert run_command("sample", model=workdir, output="b.png", **environment).stdout == "b.png\n"
    assert "already finished" in run_command("train", preset="mcgan_nuclear", **environment).stdout
    assert (
        run_command("sample", model="mnist/best", output="a.png", **environment).stdout == "a.png\n"
    )


def test_export_then_sample_gives_what_the_api_does(finished_run, tmp_path):
    result = run_command(
        "export", model=finished_run, output=tmp_path, formats="saved_model,tflite"
    )
    assert len(result.stdout.splitlines()) == 2
    run_command("sample", model=tmp_path, output=tmp_path / "a.npy", count=7, seed=4, label="down")
    expected = load(finished_run).sample(7, seed=4, labels="down")
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), expected, atol=1)


def test_list_gives_names():
    names = json.loads(run_command("list", "--json").stdout)
    assert list(names) == ["variants", "presets", "datasets", "pretrained"]
    assert names["presets"] == [
        *("cifar10_best", "cyclegan_2017", "fashion_mnist_best", "fashion_mnist_gan"),
        *(
            "fashion_mnist_mcgan",
            "flowers_mcgan",
            "flowers_srgan",
            "gan_2014",
            "gan_frechet",
            "mcgan_2017",
            "mcgan_clipped",
            "mcgan_nuclear",
            "mnist_best",
        ),
        *("mnist_mcgan", "pix2pix_2017", "srgan_2017"),
    ]
    assert "mnist/best" in names["pretrained"]
    assert "mcgan_nuclear" in run_command("list").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_help_needs_no_heavy_library(name):
    assert "--verbose" in run_command(name, "--help").stdout
    modules = run_python(f"import sys, tfgan_zoo.{name}; print(*sys.modules)").split()
    assert not {"tensorflow", "keras", "numpy"} & set(modules)


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("train --varient=gan", "did you mean --variant"),
        ("train --variant=mcgann", "did you mean mcgan"),
        ("train --dataset=fashon_mnist", "did you mean fashion_mnist"),
        ("train --preset=gan2014", "did you mean gan_2014"),
        ("train --steps=many", "whole number"),
        ("train --dataset=.", "no readable images"),
        ("train --init_from=nowhere", "unknown model or path"),
        ("train mcgan", "--name=value"),
        ("train --variant=nowhere.py", "does not exist"),
        ("evaluate --dataset=ring8", "either --model or --samples"),
        ("compare --variants=gan,wgann", "did you mean wgan"),
        ("sample", "--model is required"),
        ("sample --model=. --output=a.png", "not a run"),
        ("sample --count=0", "count"),
        ("export --model=x --output=y --formats=tflight", "did you mean tflite"),
    ],
)
def test_invalid_flag_prints_one_error_line(tmp_path, line, expected_message):
    result = run_command(*line.split(), cwd=tmp_path)
    assert_cli_error(result, expected_message)
    assert len(result.stderr.splitlines()) == 1
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_output_is_printed_in_an_encoding_without_unicode(tmp_path):
    np.save(
        path := tmp_path / "猫.npy", np.random.default_rng(0).integers(0, 256, (9, 8, 8), np.uint8)
    )
    environment = {"PYTHONIOENCODING": "cp1252"}
    result = run_command("evaluate", dataset=path, samples=path, extractor="none", env=environment)
    assert "Parzen sigma" in result.stdout
    result = run_command("sample", model="mnist/best", output=path, env=environment)
    assert (result.returncode, result.stdout.strip()[-10:]) == (0, r"\u732b.npy")


def test_keras_file_loads_after_importing_only_the_package():
    code = (
        "import sys, tfgan_zoo, keras; print(type(keras.saving.load_model(sys.argv[1])).__name__)"
    )
    assert run_python(code, ROOT / "tests/stored/version2/keras/model.keras") == "McGAN\n"


def test_every_serializable_class_has_a_proxy():
    code = (
        "import keras, pkgutil, tfgan_zoo; registry = keras.saving.get_custom_objects()\n"
        "proxies = set(registry)\n"
        "for module in pkgutil.walk_packages(tfgan_zoo.__path__, 'tfgan_zoo.'):\n"
        "    if module.name.split('.')[1] in ('networks', 'variants'): __import__(module.name)\n"
        "print(proxies == set(registry), all(isinstance(x, type) for x in registry.values()))"
    )
    assert run_python(code).split() == ["True", "True"]


def test_batch_of_one_avoids_the_reference_convolution(finished_run):
    code = (
        "import os, sys; os.environ.update(ONEDNN_MAX_CPU_ISA='AVX2', ONEDNN_VERBOSE='1')\n"
        "import tfgan_zoo, tensorflow as tf\n"
        "tfgan_zoo.load(sys.argv[1]).sample(1)\n"
        "model = tf.saved_model.load(sys.argv[1])\n"
        "model.signatures['serving_default'](latents=tf.zeros((1, 16)), labels=tf.constant([0]))"
    )
    output = run_python(code, finished_run / "export/saved_model")
    assert ",convolution," in output
    assert ",convolution,ref" not in output
