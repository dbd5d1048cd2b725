"""Trains variants or presets on an equal budget over several seeds, and tabulates their scores.

python -m tfgan_zoo.compare --variants=gan,mcgan --seconds=60 --seeds=3 --workdir=comparison

Running it again resumes. The settings of tfgan_zoo.train apply to every row that has them.
"""

from pathlib import Path

from absl import flags

from tfgan_zoo import cli
from tfgan_zoo.errors import ZooError

FLAGS = flags.FlagValues()
flags.DEFINE_list("variants", None, "Names from tfgan_zoo.list, or FILE.py:CLASS.", FLAGS)
flags.DEFINE_list("presets", None, "Names from tfgan_zoo.list, or YAML files.", FLAGS)
flags.DEFINE_multi_string(
    "sweep", None, "SETTING=A,B gives a row for each value. Repeat it for all combinations.", FLAGS
)
flags.DEFINE_string("workdir", "runs/comparison", "The directory for the runs and results.", FLAGS)
flags.DEFINE_integer("seeds", 3, "The runs for each row.", lower_bound=1, flag_values=FLAGS)
cli.define_scoring_flags(FLAGS)
cli.define_setting_flags(FLAGS, exclude=("variant", "seed"))


def main() -> None:
    cli.require_flags(FLAGS, "workdir")
    sweep: dict[str, list[str]] = {}
    for text in FLAGS.sweep or ():
        name, _, values = text.partition("=")
        if not values or name in sweep:
            raise ZooError(f"--sweep={text} must be SETTING=A,B, once for each setting")
        sweep[name] = values.split(",")
    from tfgan_zoo.evaluation.comparison import run_comparison

    arguments = FLAGS.variants or (), FLAGS.workdir, FLAGS.seeds, FLAGS.extractor, FLAGS.count
    print(
        run_comparison(*arguments, FLAGS.presets or (), sweep, **cli.get_setting_overrides(FLAGS))
    )
    print(*(Path(FLAGS.workdir) / name for name in ("scores.png", "samples.png")), sep="\n")


if __name__ == "__main__":
    cli.run_command(main, FLAGS, __doc__)
