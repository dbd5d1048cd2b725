"""Trains a GAN, writes previews and a report, and exports its generator. Running it again resumes.

python -m tfgan_zoo.train --variant=mcgan [--dataset=my_pictures/]
"""

from absl import flags

from tfgan_zoo import cli

FLAGS = flags.FlagValues()
flags.DEFINE_string("preset", None, "A name from tfgan_zoo.list, or a YAML file.", FLAGS)
flags.DEFINE_string("workdir", None, "The run's directory. Default: runs/<data>-<variant>.", FLAGS)
cli.define_setting_flags(FLAGS)


def main() -> None:
    from tfgan_zoo.storage.metadata import describe_export
    from tfgan_zoo.training.run import run

    result = run(FLAGS.workdir, FLAGS.preset, **cli.get_setting_overrides(FLAGS))
    if not result.metadata:
        return
    training = result.metadata.training
    summary = f"{training['steps']:,} steps in {training['seconds']:.0f} s"
    if result.was_finished:
        print(
            f"This run is already finished ({summary}); a larger --steps or --seconds extends it."
        )
    else:
        print(f"Finished {summary}.")
    for path in (result.workdir / "samples.png", result.workdir / "report.html"):
        if path.exists():
            print(path)
    print(describe_export(result.workdir / "export", result.metadata))
    if assessment := result.assessment:
        print(*assessment.describe(), f"Next: {assessment.next_command}", sep="\n")


if __name__ == "__main__":
    cli.run_command(main, FLAGS, __doc__)
