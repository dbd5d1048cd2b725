import os
import shutil

import hypothesis
import numpy as np
import pytest

import tfgan_zoo  # Before TensorFlow, so that tests get the kernels that the commands do.
from tests.helpers import ROOT
from tfgan_zoo.config import catalog
from tfgan_zoo.storage import files

# No test downloads. Only those that request `pretrained_weights` find any, which is faster.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.setdefault("TEST_HUB_CACHE", os.environ.get("HF_HUB_CACHE", ""))
os.environ["HF_HUB_CACHE"] = str(ROOT / "tests/absent")

# Each test process has one core, on which further threads would only wait for each other.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

hypothesis.settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With the environment variable CI set, a test that skips fails."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def isolate_caches(tmp_path_factory):
    root = tmp_path_factory.mktemp("caches")
    os.environ["TFGAN_ZOO_CACHE"] = str(root / "zoo")
    os.environ["TFDS_DATA_DIR"] = str(root / "tfds")


@pytest.fixture
def pretrained_weights():
    """Supply the weights in Hugging Face's cache, as a user without a connection would."""
    from huggingface_hub import constants, try_to_load_from_cache

    directory = files.get_cache_directory("backbones")
    hub_cache = os.environ["TEST_HUB_CACHE"] or f"{constants.HF_HOME}/hub"
    for name, (repository, revision) in catalog.BACKBONES.items():
        if not (
            path := try_to_load_from_cache(repository, "model.safetensors", hub_cache, revision)
        ):
            pytest.skip("run tools/fetch_test_assets.py first")
        (directory / f"{name}.safetensors").symlink_to(path)
    yield
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def shapes_file(tmp_path_factory):
    """600 grey 12x12 images of a bar on noise, in two classes."""
    rng = np.random.default_rng(0)
    images, labels = rng.integers(0, 56, (600, 12, 12), np.uint8), np.arange(600) % 2
    for image, label in zip(images, labels, strict=True):
        start = rng.integers(9)
        (image.T if label else image)[start : start + 3] = rng.integers(130, 256)
    path = tmp_path_factory.mktemp("data") / "bars.npz"
    np.savez(path, images=images, labels=labels, class_names=["across", "down"])
    return path


@pytest.fixture(scope="session")
def small_settings(shapes_file):
    """Settings for a run of a few seconds."""
    return {"dataset": str(shapes_file), "width": 0.25, "batch_size": 8, "latent_size": 16}


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, small_settings):
    """A conditional McGan run. Tests that change it work on a copy."""
    workdir = tmp_path_factory.mktemp("finished") / "run"
    tfgan_zoo.run(workdir, variant="mcgan", conditional=True, steps=120, **small_settings)
    return workdir


@pytest.fixture(scope="session")
def pair_settings(tmp_path_factory):
    """60 RGB 16x16 inputs, whose targets have rotated and inverted channels."""
    root, rng = tmp_path_factory.mktemp("pairs"), np.random.default_rng(0)
    inputs = rng.integers(0, 256, (60, 4, 4, 3), np.uint8).repeat(4, 1).repeat(4, 2)
    np.save(root / "inputs.npy", inputs)
    np.save(root / "targets.npy", 255 - np.roll(inputs, 1, 3))
    return {"inputs": f"{root}/inputs.npy", "dataset": f"{root}/targets.npy", "width": 0.25}


@pytest.fixture(scope="session")
def translation_run(tmp_path_factory, pair_settings):
    workdir = tmp_path_factory.mktemp("translation") / "run"
    tfgan_zoo.run(workdir, variant="pix2pix", steps=150, learning_rate=0.01, **pair_settings)
    return workdir


@pytest.fixture
def page():
    """A phone-sized Chromium that reaches only this machine's loopback and files."""
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[only_loopback])
        yield browser.new_page(
            viewport={"width": 390, "height": 844}, has_touch=True, is_mobile=True
        )
        browser.close()
