"""Scores a generator, or a set of images, against a data set's test split.

python -m tfgan_zoo.evaluate --model=runs/fashion_mnist-mcgan --dataset=fashion_mnist
"""

import json
import logging
from pathlib import Path

from absl import flags

from tfgan_zoo import cli
from tfgan_zoo.config import catalog
from tfgan_zoo.errors import ZooError
from tfgan_zoo.storage import files

FLAGS = flags.FlagValues()
flags.DEFINE_string("model", None, cli.MODEL_HELP, FLAGS)
flags.DEFINE_string("samples", None, "In place of --model: anything that --dataset takes.", FLAGS)
flags.DEFINE_string("dataset", None, "The real data: a built-in name, tfds:NAME or a path.", FLAGS)
flags.DEFINE_string("inputs", None, "A translator's inputs, as for train.", FLAGS)
flags.DEFINE_bool("inverse", False, "Score cyclegan's generator from targets to inputs.", FLAGS)
flags.DEFINE_list(
    "metrics", None, f"Of {', '.join(catalog.METRICS)}. Default: all that apply.", FLAGS
)
cli.define_scoring_flags(FLAGS)
flags.DEFINE_integer("seed", 0, "The seed of the model's samples.", flag_values=FLAGS)
flags.DEFINE_integer(
    "batch_size", None, "The extractor's batch size.", lower_bound=1, flag_values=FLAGS
)
flags.DEFINE_string(
    "pairs", None, "A .png for the samples that are nearest to training images, in pairs.", FLAGS
)
flags.DEFINE_bool("json", False, "Print JSON in place of the table.", FLAGS)


def main() -> None:
    cli.require_flags(FLAGS, "dataset")
    if FLAGS.pairs and not FLAGS.pairs.lower().endswith(".png"):
        raise ZooError(f"--pairs={FLAGS.pairs} must end in .png")
    from tfgan_zoo import previews
    from tfgan_zoo.evaluation.scoring import score
    from tfgan_zoo.serving.loading import load

    names = "dataset", "inputs", "samples", "extractor", "metrics", "count", "seed", "batch_size"
    model = FLAGS.model and load(FLAGS.model, FLAGS.inverse)
    scores = score(model=model, **{name: FLAGS[name].value for name in names})
    print(json.dumps(scores.record(), indent=2) if FLAGS.json else scores.table(), flush=True)
    for warning in scores.warnings:
        logging.getLogger("tfgan_zoo").warning(warning)
    if FLAGS.pairs:
        if not scores.memorisation:
            raise ZooError("--pairs needs the metric memorisation, and images")
        files.write_atomic(
            Path(FLAGS.pairs).expanduser(), previews.encode_png(scores.memorisation.render_pairs())
        )


if __name__ == "__main__":
    cli.run_command(main, FLAGS, __doc__)
