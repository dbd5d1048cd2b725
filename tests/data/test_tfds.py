"""TFDS's own Fashion-MNIST builder, downloading from a server on loopback."""

import functools
import http.server
import socket
import threading

import numpy as np
import pytest
from tensorflow_datasets.image_classification import mnist

from tests.helpers import find_free_port, write_idx
from tfgan_zoo import ZooError
from tfgan_zoo.data import tfds
from tfgan_zoo.data.sources import load_dataset, resolve_source


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_short_name_downloads_and_loads_through_tfds(tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (30, 28, 28), np.uint8)
    images[:, 0, 0] = np.arange(30)
    for stem, rows in (("train", slice(20)), ("t10k", slice(20, 30))):
        write_idx(tmp_path / f"{stem}-images-idx3-ubyte.gz", images[rows])
        write_idx(tmp_path / f"{stem}-labels-idx1-ubyte.gz", np.arange(30)[rows] % 10)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(mnist.FashionMNIST, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 20)
        monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 10)
        dataset = load_dataset(resolve_source("fashion_mnist"))
        server.shutdown()
    rows = dataset.examples[:, 0, 0, 0]
    assert sorted(rows) == list(range(20))
    np.testing.assert_array_equal(dataset.examples[..., 0], images[rows])
    np.testing.assert_array_equal(dataset.labels, rows % 10)
    assert dataset.class_names[1] == "Trouser"
    assert len(load_dataset("tfds:fashion_mnist", "test")) == 10


@pytest.mark.parametrize("listening", [False, True])
def test_refused_or_stalled_download_names_the_local_alternatives(monkeypatch, listening):
    monkeypatch.setattr(tfds, "_DOWNLOAD_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if listening else find_free_port()
        monkeypatch.setattr(mnist.MNIST, "URL", f"http://127.0.0.1:{port}/")
        with pytest.raises(ZooError, match="could not download tfds:mnist.*IDX"):
            load_dataset("tfds:mnist")


def test_unknown_name_suggests_closest_match():
    with pytest.raises(ZooError, match="did you mean cifar10"):
        load_dataset("tfds:cifar1O")
