"""Trains for several budgets and seeds, scores each generator, and plots quality against time.

python benchmarks/time_to_quality.py
python benchmarks/time_to_quality.py --photos --title=facades --dataset=facades.zip \
    --recipes='pix2pix --direction=BtoA --image_size=128' --seconds=60,600 --seeds=1

Rows already in the results file are kept, so the benchmark can be stopped and continued.
"""

import itertools
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import tables
from absl import app, flags
from matplotlib.figure import Figure

from tfgan_zoo.config.variant_specs import VARIANT_SPECS

LABELS = {
    "FD-R18": "FD-R18 (lower is better)",
    "FD-DINO": "FD-DINO (lower is better)",
    "recall": "recall (higher is better)",
}
flags.DEFINE_string("dataset", "fashion_mnist", "What to train on.")
flags.DEFINE_string("test_set", None, "What to score against, if not its test split.")
flags.DEFINE_string("title", "fashion_mnist", "The data set's name in the results.")
flags.DEFINE_list("recipes", "gan,mcgan", "Variants, each with any flags: 'mcgan --form=dual'.")
flags.DEFINE_list("seconds", "15,60,120", "The budgets.")
flags.DEFINE_integer("seeds", 3, "Runs for each recipe and budget.")
flags.DEFINE_string("results", str(tables.RESULTS), "Where rows accumulate.")
flags.DEFINE_string("plot", None, "Where the plot goes. Default: docs/.")
flags.DEFINE_bool("photos", False, "Score 1,000 outputs of the int8 file in DINOv2's features.")
FLAGS = flags.FLAGS


def run_command(command, *arguments):
    line = [sys.executable, "-m", f"tfgan_zoo.{command}", *arguments]
    return subprocess.check_output(line)


def measure_run(recipe, seconds, seed):
    with tempfile.TemporaryDirectory() as scratch:
        budget = [f"--dataset={FLAGS.dataset}", f"--seconds={seconds}", f"--seed={seed}"]
        run_command(
            "train", *shlex.split(f"--variant={recipe}"), *budget, f"--workdir={scratch}/run"
        )
        data = f"--dataset={FLAGS.test_set or FLAGS.dataset}"
        options = [f"--model={scratch}/run"]
        names = {"FD-R18": "frechet_distance", "precision": "precision", "recall": "recall"}
        if FLAGS.photos:
            options = [
                f"{options[0]}/export/generator_int8.tflite",
                "--extractor=dinov2",
                "--count=1000",
            ]
            names = {"FD-DINO": "frechet_distance", "coverage": "coverage"}
        scores = json.loads(run_command("evaluate", *options, data, "--metrics=features", "--json"))
        training = json.loads(Path(scratch, "run/export/model.json").read_bytes())["training"]
    return {name: round(scores[key], 3) for name, key in names.items()} | {
        "steps": training["steps"]
    }


def read_rows(title=None):
    records = tables.read_records(Path(FLAGS.results))
    return [x for x in records if x.get("machine") == FLAGS.machine and title in (None, x["data"])]


def get_table_name(recipe):
    if not FLAGS.photos:
        return "thumbnails"
    return "photos" if VARIANT_SPECS[recipe.split()[0]].task == "generation" else "translation"


def plot_panels(panels, path):
    row_count = -(-len(panels) // 2)
    figure = Figure((9, 3.4 * row_count), layout="constrained")
    for index, (title, name, rows) in enumerate(panels):
        axes = figure.add_subplot(row_count, 2, index + 1, title=title)
        for recipe in dict.fromkeys(row["recipe"] for row in rows):
            recipe_rows = [row for row in rows if row["recipe"] == recipe]
            budgets = sorted({row["seconds"] for row in recipe_rows})
            medians = [
                statistics.median(r[name] for r in recipe_rows if r["seconds"] == s)
                for s in budgets
            ]
            axes.plot(budgets, medians, "o-", label=recipe)
            print(recipe, name, dict(zip(budgets, medians, strict=True)))
        axes.set(xscale="log", xlabel="seconds of training", ylabel=LABELS[name], ylim=(0, None))
        ticks = sorted({row["seconds"] for row in rows})
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=100)


def main(_):
    done = {(row["recipe"], row["seconds"], row["seed"]) for row in read_rows(FLAGS.title)}
    for run in itertools.product(FLAGS.recipes, map(int, FLAGS.seconds), range(FLAGS.seeds)):
        if run not in done:
            row = {"table": get_table_name(run[0]), "machine": FLAGS.machine, "data": FLAGS.title}
            row |= dict(zip(("recipe", "seconds", "seed"), run, strict=True)) | measure_run(*run)
            path = Path(FLAGS.results)
            tables.write_records([*tables.read_records(path), row], path)
    if FLAGS.photos:
        # A baseline without training has no position on the logarithmic time axis.
        rows = [row for row in read_rows() if "FD-DINO" in row and row["seconds"]]
        titles = dict.fromkeys(row["data"] for row in rows)
        panels = [(x, "FD-DINO", [row for row in rows if row["data"] == x]) for x in titles]
    else:
        panels = [(FLAGS.title, name, read_rows(FLAGS.title)) for name in ("FD-R18", "recall")]
    name = "photo_time_to_quality.png" if FLAGS.photos else "time_to_quality.png"
    plot_panels(panels, FLAGS.plot or tables.ROOT / "docs" / name)


if __name__ == "__main__":
    app.run(main)
