"""The manual's examples run, and its flags and links exist."""

import re
import runpy
import shlex
import sys

import keras
import numpy as np
import pytest
from PIL import Image

from benchmarks import tables
from tests.helpers import COMMANDS, ROOT, compute_numerical_gradient, run_command
from tfgan_zoo import ZooError, cli, load, run
from tfgan_zoo.config.settings import SHARED_OPTIONS
from tfgan_zoo.config.variant_specs import VARIANT_SPECS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# Flags that shorten an example and prevent downloads.
EXTRA_FLAGS = {
    "train": ["--steps=2", "--batch_size=4", "--width=0.25"],
    "compare": [
        "--steps=2",
        "--batch_size=4",
        "--network=mlp",
        "--seeds=1",
        "--extractor=none",
        "--count=20",
    ],
    "evaluate": ["--extractor=none", "--count=20"],
    "theory": ["--experiments=divergences"],
}


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def run_in_process(main, flag_values, _):
    cli._parse_flags(flag_values, known_only=True)
    cli._define_custom_settings(flag_values)
    cli._parse_flags(flag_values, known_only=False)
    main()


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for name in ("my_pictures", "sketches", "photos"):
        (tmp_path / name).mkdir()
        for index, pixels in enumerate(rng.integers(0, 256, (9, 12, 12, 3), np.uint8)):
            Image.fromarray(pixels).save(tmp_path / f"{name}/{index}.png")
    for page in PAGES:
        for name, code in re.findall(
            r"as `(\w+\.py)`:\n\n```python\n(.*?)```", page.read_text(), re.S
        ):
            (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_every_example_runs(working_directory, monkeypatch):
    # One process serves all, as importing TensorFlow would take most of the time.
    monkeypatch.setattr("tfgan_zoo.cli.run_command", run_in_process)
    text = "".join(block for page in PAGES for block in find_code_blocks(page, "sh"))
    lines = dict.fromkeys(re.findall(r"^python -m tfgan_zoo\.(.*)", text, re.M))
    assert len(lines) >= 8
    for name, *flags in sorted(map(shlex.split, lines), key=lambda line: line[0] != "train"):
        flags = [flag for flag in flags if not flag.startswith(("--seconds", "--image_size"))]
        monkeypatch.setattr(sys, "argv", [name, *flags, *EXTRA_FLAGS.get(name, [])])
        runpy.run_path(str(ROOT / f"tfgan_zoo/{name}.py"), run_name="__main__")
    names = {}
    for block in (block for page in PAGES for block in find_code_blocks(page, "python")):
        exec(block, names)
    assert (names["points"].shape, names["images"].shape) == ((100, 2), (16, 12, 12, 3))
    assert load("runs/my_pictures-Pearson").metadata.training["variant"] == "Pearson"


def test_run_never_starts_the_users_code_by_itself(working_directory, small_settings):
    run("run", variant="pearson.py", steps=3, **small_settings)
    expected, source = load("run").sample(2), (working_directory / "pearson.py").read_text()
    assert run("run", variant="pearson.py", steps=3, **small_settings).was_finished
    (working_directory / "pearson.py").write_text("raise SystemExit")
    np.testing.assert_allclose(load("run/best").sample(2), expected, atol=1)
    with pytest.raises(ZooError, match="repeat --variant"):
        run("run", steps=4)
    for name, text, expected_message in [
        ("empty.py", "", "0 subclasses"),
        ("syntax.py", "def", "invalid syntax"),
        ("typo.py", source.replace("-ops.mean", "-ops.maen"), r"line \d+: AttributeError"),
    ]:
        (working_directory / name).write_text(text)
        with pytest.raises(ZooError, match=expected_message):
            run("other", variant=name, steps=1, **small_settings)


def test_pearson_example_takes_the_sgd_step_of_its_formula(working_directory):
    # G(z) = b and D(x) = w x.
    generator = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    critic = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
    generator.set_weights([np.zeros((1, 1)), np.array([0.7])])
    critic.set_weights([np.array([[-0.4]])])
    model = runpy.run_path("pearson.py")["Pearson"](generator, critic)
    model.compile(optimizer=keras.optimizers.SGD(0.1))
    model.train_on_batch(real := np.float32([[1], [2], [-0.5]]))
    gradient = compute_numerical_gradient(
        lambda w: np.mean(0.7 * w + (0.7 * w) ** 2 / 4) - np.mean(w * real), np.array([-0.4])
    )
    assert critic.get_weights()[0].item() == pytest.approx(-0.4 - 0.1 * gradient[0], abs=1e-6)
    assert generator.get_weights()[1].item() == pytest.approx(0.7 + 0.1 * -0.4, abs=1e-6)


@pytest.fixture(scope="module")
def flags_by_command():
    flags = {
        f"-m tfgan_zoo.{name}": re.findall(r"^  --(\w+)", run_command(name, "--help").stdout, re.M)
        for name in COMMANDS
    }
    for path in (*ROOT.glob("benchmarks/*.py"), *ROOT.glob("tools/*.py")):
        flags[f"{path.parent.name}/{path.name}"] = re.findall(
            r'DEFINE_\w+\(\s*"(\w+)', path.read_text()
        )
    flags["-m tfgan_zoo.train"].append("curvature")  # The manual's custom variant declares it.
    return flags | {"tensorflow_model_server": ["rest_api_port", "model_name", "model_base_path"]}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_belong_to_their_commands_and_links_exist(page, flags_by_command):
    text = page.read_text()
    all_flags = {"help", *(flag for flags in flags_by_command.values() for flag in flags)}
    assert set(re.findall(r"(?<!-)--([a-z]\w+)", text)) <= all_flags
    for name, flags in flags_by_command.items():
        inline = f"`{name.rpartition('.')[2]} " if name.startswith("-m") else name
        for arguments in re.findall(f"(?:{re.escape(name)}|{re.escape(inline)})([^`\n&]*)", text):
            assert set(re.findall(r"--(\w+)", arguments)) <= {"help", *flags}, arguments
    for name, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists()
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert section in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


def test_every_setting_is_listed():
    listed = re.findall(r"`--(\w+)`", (ROOT / "docs/settings.md").read_text())
    options = (name for spec in VARIANT_SPECS.values() for name in spec.options)
    assert {*SHARED_OPTIONS, *options} <= set(listed)


def test_tables_match_the_recorded_measurements():
    texts = [page.read_text() for page in PAGES]
    assert list(map(tables.render_page, texts)) == texts
    names = set(re.findall(r"<!-- table: (\w+)", "".join(texts)))
    assert names == {"headline", "pretrained", *(x["table"] for x in tables.read_records())}


def test_runs_are_aggregated_by_median_and_the_peer_has_one_budget():
    runs = [("gan", 60, 1.0), ("gan", 60, 9.0), ("gan", 60, 2.0), ("gan", 120, 1234.5)]
    runs += [(tables.PEER, 60, 7.0), (tables.PEER, 600, 0.12345)]
    shared = {"table": "name", "machine": "CPU", "data": "bars", "seed": 0}
    records = [shared | {"recipe": r, "seconds": s, "FD": x} for r, s, x in runs]
    assert tables.render_table(tables.select_rows("name", records)).splitlines()[2:] == [
        "| bars | PyTorch peer | 600 | 0.123 | 1 |",
        "| bars | gan | 60 | 2 | 3 |",
        "| bars | gan | 120 | 1,234 | 1 |",
    ]
