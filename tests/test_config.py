import math

import numpy as np
import pytest

from tfgan_zoo import ZooError
from tfgan_zoo.config import catalog
from tfgan_zoo.config.presets import read_preset
from tfgan_zoo.config.settings import SHARED_OPTIONS, merge_settings
from tfgan_zoo.config.variant_specs import VARIANT_SPECS
from tfgan_zoo.training.request import parse_request

OPTIONS = {**SHARED_OPTIONS, **VARIANT_SPECS["mcgan"].options}


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("image_size", "48x80", (48, 80)),
        ("image_size", "48 × 80", (48, 80)),
        ("image_size", "64", (64, 64)),
        ("steps", "1e4", 10_000),
        ("q", "inf", math.inf),
        ("q", ".inf", math.inf),
        ("variant", "McGAN", "mcgan"),
        ("channels", "3", 3),
        ("conditional", "Yes", True),
        ("image_size", 256, (256, 256)),
        ("image_size", [48, 80], (48, 80)),
        ("steps", np.int64(7), 7),
        ("seconds", 2, 2.0),
    ],
)
def test_text_becomes_typed_values(name, text, value):
    assert OPTIONS[name].parse(name, text) == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("steps", "0"),
        ("steps", "1.5"),
        ("steps", "inf"),
        ("seconds", "nan"),
        ("seconds", "inf"),
        ("learning_rate", "0,001"),
        ("image_size", "8x8x3"),
        ("image_size", "5000"),
        ("dataset", ""),
        ("channels", "2"),
    ],
)
def test_invalid_text_names_the_setting(name, text):
    with pytest.raises(ZooError, match=name):
        OPTIONS[name].parse(name, text)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"steps": 1, "seconds": 1}, "not both"),
        ({"form": "dual"}, "belongs to --variant=mcgan"),
        ({"variant": "mcgan", "rank": 99}, "cannot exceed"),
        ({"generator_real_batches": 3}, "alternating"),
        ({"batchsize": 3}, "did you mean batch_size"),
    ],
)
def test_contradictions_are_rejected(overrides, expected_message):
    with pytest.raises(ZooError, match=expected_message):
        parse_request(None, overrides)


def test_later_budget_replaces_an_earlier_one_of_either_kind():
    assert merge_settings({"steps": 5, "seed": 1}, {"seconds": 2}) == {"seed": 1, "seconds": 2}


@pytest.mark.parametrize("name", catalog.list_presets())
def test_shipped_presets_are_valid(name):
    values = parse_request(name, {}).overrides
    assert values["variant"] in name.split("_") or name == f"{values['dataset'][5:]}_best"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_preset_is_independent_of_encoding(tmp_path, encoding):
    (tmp_path / "猫").mkdir()
    text = "# mine\r\nlearning_rate: 1e-3  \r\n\r\nseed: 010\r\ndataset: 猫\r\nimage_size: '8x9'"
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    expected = {"learning_rate": 0.001, "seed": 10, "image_size": (8, 9)}
    assert read_preset(str(tmp_path / "mine.yaml")) == expected | {"dataset": str(tmp_path / "猫")}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("seed: 1\nseed: 2", "line 2: seed is set twice"),
        ("variant: gan\nsed: 2", "line 2.*did you mean seed"),
        ("seed: [1]", "single value"),
        ("seed=1", "setting: value"),
        ("seed: 1\n\tsteps: 2", "line 2"),
    ],
)
def test_invalid_preset_names_its_line(tmp_path, text, expected_message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ZooError, match=expected_message):
        read_preset(str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize("null", ["~", "null", ""])
def test_yaml_null_selects_the_default(tmp_path, null):
    (tmp_path / "mine.yaml").write_text(f"dataset: {null}\ninit_from: {null}\nsteps: 2\n")
    assert read_preset(tmp_path / "mine.yaml") == {"steps": 2}


@pytest.mark.parametrize(
    ("name", "resolve"),
    [
        ("mnist/best", catalog.resolve_model),
        ("ring8", catalog.resolve_dataset),
        ("gan_2014", read_preset),
    ],
)
def test_builtin_name_that_is_also_a_path_is_rejected(tmp_path, monkeypatch, name, resolve):
    monkeypatch.chdir(tmp_path)
    expected = resolve(name)
    (tmp_path / name).mkdir(parents=True)
    with pytest.raises(ZooError, match=f"builtin:{name} or ./{name}"):
        resolve(name)
    assert resolve(f"builtin:{name}") == expected
