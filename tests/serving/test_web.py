import base64
import dataclasses
import functools
import http.server
import io
import shutil
import threading
from pathlib import Path

import keras
import numpy as np
import platformdirs
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.helpers import find_free_port
from tfgan_zoo import ZooError, load
from tfgan_zoo.serving import exploring, web
from tfgan_zoo.serving.export import export_servable
from tfgan_zoo.serving.keras_models import load_servable
from tfgan_zoo.serving.servable import Servable
from tfgan_zoo.storage import files
from tfgan_zoo.storage.metadata import build_generator_metadata

NAMES = ("<img src=x onerror=alert(1)>", "</script> & 'é'")


@pytest.fixture(scope="module")
def runtime():
    archives = list(
        Path(platformdirs.user_cache_dir("tfgan_zoo"), "web").glob(f"*{web.RUNTIME_VERSION}.tgz")
    )
    if len(archives) < len(web.ARCHIVE_HASHES):
        pytest.skip("run tools/fetch_test_assets.py first")
    for path in archives:
        shutil.copy(path, files.get_cache_directory("web"))


@pytest.fixture
def site(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/web/"
        server.shutdown()


def read_canvases(page, selector, mode="L"):
    urls = page.eval_on_selector_all(selector, "all => all.map(canvas => canvas.toDataURL())")
    images = (Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))) for url in urls)
    return np.array([np.atleast_3d(image.convert(mode)) for image in images], int)


def test_web_page_matches_python_pixels(finished_run, tmp_path, runtime, site, page):
    servable = load_servable(finished_run)
    renamed = dataclasses.replace(
        servable, metadata=dataclasses.replace(servable.metadata, class_names=NAMES)
    )
    export_servable(renamed, tmp_path, ["web"], offline=True)
    sampler, seed = load(tmp_path), 2**64 - 5
    page.goto(site)
    page.fill("#seed", str(seed))
    expect(page.locator("#status")).to_contain_text(f"Seed {seed},")
    np.testing.assert_allclose(
        read_canvases(page, "#grid canvas"), sampler.sample(16, seed), atol=1
    )
    assert page.locator("#class option").all_inner_texts() == ["Any", *NAMES]
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    for control in page.locator("#sampling").locator("button, input, select").all():
        assert control.bounding_box()["height"] >= 44

    page.select_option("#class", "1")
    page.locator("#grid button").nth(2).tap()
    page.fill("#blend", "0.3")
    page.fill("#seed", "7")
    expect(page.locator("#status")).to_contain_text("Seed 7,")
    np.testing.assert_allclose(
        read_canvases(page, "#grid canvas"), sampler.sample(16, 7, 1), atol=1
    )
    blend = exploring.slerp(*sampler.make_inputs(4, 7)["latents"][2:], np.array([0.3]))
    with page.expect_download() as download:
        page.tap("#save")
    saved = np.asarray(Image.open(download.value.path()).convert("L"), int)
    np.testing.assert_allclose(saved, sampler.generate(blend, 1)[0, ..., 0], atol=1)
    page.locator("#directions input").nth(1).fill("2")
    page.tap("#vary")
    page.fill("#strength", "0.6")
    expect(page.locator("#status")).to_contain_text("Variations at strength 0.6")
    edited = exploring.Choice(blend + 2 * np.array(sampler.metadata.directions[1]), 1)
    expected = sampler.generate(exploring.vary_latents(edited, 16, 0.6, 7).latents, 1)
    np.testing.assert_allclose(read_canvases(page, "#grid canvas"), expected, atol=1)
    page.tap("#vary")
    page.tap("#shuffle")
    expect(page.locator("#status")).to_contain_text(f"Seed {page.input_value('#seed')},")
    page.fill("#seed", "-1")
    expect(page.locator("#status")).to_contain_text("whole number")


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_linked_runtime_is_pinned_and_colours_are_right(tmp_path, runtime, site, page, mode):
    shape = (4, 6, len(mode))
    dense = keras.layers.Dense(24 * len(mode), "tanh", bias_initializer="ones")
    generator = keras.Sequential([keras.Input((3,)), dense, keras.layers.Reshape(shape)])
    metadata = export_servable(
        Servable.from_keras(generator, build_generator_metadata(3, shape)), tmp_path, ["web"]
    )
    assert metadata.files["web"]["bytes"] < 50_000
    page.goto(site)
    expect(page.locator("#status")).to_contain_text("Could not start")  # The network is blocked.

    web.write_page(tmp_path / "copy", metadata, True, tmp_path / "absent")

    def serve_from_disk(route):
        name, member = route.request.url.split("@litertjs/")[1].split(f"@{web.RUNTIME_VERSION}/")
        route.fulfill(path=tmp_path / "copy/litert" / name / member)

    page.route(f"{web.CDN}/**", serve_from_disk)
    page.goto(site)
    expect(page.locator("#status")).to_contain_text("Seed 0,")
    expect(page.locator("#class")).to_be_hidden()
    np.testing.assert_allclose(
        read_canvases(page, "#grid canvas", mode), load(tmp_path).sample(16), atol=2
    )


def test_corrupt_or_unreachable_runtime_is_rejected(tmp_path, site, monkeypatch):
    monkeypatch.setenv("TFGAN_ZOO_CACHE", str(tmp_path / "cache"))
    (directory := tmp_path / "web/@litertjs/core/-").mkdir(parents=True)
    (directory / f"core-{web.RUNTIME_VERSION}.tgz").write_text("something else")
    for registry, expected_message in (
        (site[:-1], "checksum"),
        (f"http://127.0.0.1:{find_free_port()}", "could not"),
    ):
        monkeypatch.setattr(web, "REGISTRY", registry)
        with pytest.raises(ZooError, match=expected_message):
            web.fetch_runtime_archives()


def test_translation_page_matches_python_pixels(translation_run, tmp_path, runtime, site, page):
    export_servable(load_servable(translation_run), tmp_path, ["web"], offline=True)
    photo = (
        np.random.default_rng(0).integers(0, 256, (40, 45, 3), np.uint8).repeat(8, 0).repeat(9, 1)
    )
    Image.fromarray(photo).save(tmp_path / "photo.png")
    page.goto(site)
    expect(page.locator("#status")).to_contain_text("Choose a photo")
    page.set_input_files("#photo", tmp_path / "model.json")
    expect(page.locator("#status")).to_contain_text("cannot read model.json")
    page.set_input_files("#photo", tmp_path / "photo.png")
    expect(page.locator("#status")).to_contain_text("Translated 405×320")
    np.testing.assert_array_equal(read_canvases(page, "#before", "RGB")[0], photo)
    page.fill("#divider", "20")
    assert "80%" in page.eval_on_selector("#before", "canvas => getComputedStyle(canvas).clipPath")
    with page.expect_download() as download:
        page.tap("#save-translation")
    saved = np.asarray(Image.open(download.value.path()).convert("RGB"), int)
    np.testing.assert_allclose(saved, load(tmp_path).translate(photo), atol=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]

    for name in ("generator.tflite", "model.json"):
        (tmp_path / "web" / name).unlink()
        page.goto(site)
        expect(page.locator("#status")).to_contain_text(f"{name} is missing or corrupt. Upload")
    page.goto((tmp_path / "web/index.html").as_uri())
    expect(page.locator("#status")).to_contain_text("python -m http.server")
