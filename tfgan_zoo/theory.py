"""Tests the claims of the GAN and McGan papers by experiment, and draws a figure for each.

python -m tfgan_zoo.theory [--workdir=runs/theory]
"""

from pathlib import Path

from absl import flags

from tfgan_zoo import cli
from tfgan_zoo.errors import ZooError

FLAGS = flags.FlagValues()
flags.DEFINE_string("workdir", "runs/theory", "The directory for the figures.", FLAGS)
flags.DEFINE_list("experiments", None, "A subset, by the figures' names. Default: all.", FLAGS)
flags.DEFINE_integer("seed", 0, "Determines the initial weights.", 0, 2**31 - 1, FLAGS)


def main() -> None:
    from tfgan_zoo.evaluation.theory.suite import run_experiments

    failed, total = [], 0
    workdir = Path(FLAGS.workdir).expanduser()
    for summary, figure, claims in run_experiments(workdir, FLAGS.experiments or (), FLAGS.seed):
        print(
            summary,
            *(claim.format_line() for claim in claims),
            f"  {figure}\n",
            sep="\n",
            flush=True,
        )
        failed += [claim.statement for claim in claims if not claim.holds]
        total += len(claims)
    if failed:
        raise ZooError(f"{len(failed)} of {total} claims failed: {'; '.join(failed)}")
    print(f"All {total} claims hold.")


if __name__ == "__main__":
    cli.run_command(main, FLAGS, __doc__)
