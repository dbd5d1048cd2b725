"""Generates samples from a trained generator.

python -m tfgan_zoo.sample --model=runs/fashion_mnist_10k-mcgan --output=samples.png
"""

from absl import flags

from tfgan_zoo import cli

FLAGS = flags.FlagValues()
flags.DEFINE_string("model", None, cli.MODEL_HELP, FLAGS)
flags.DEFINE_string(
    "output",
    None,
    "x.png for a grid, x.gif or x.mp4, x.npy, x.npz with labels, or DIR/ for a file each.",
    FLAGS,
)
flags.DEFINE_integer(
    "count",
    None,
    "The number of samples, variations or offsets. Default: 64, or 8 for a row.",
    1,
    None,
    FLAGS,
)
flags.DEFINE_integer("seed", 0, "The same seed gives the same samples.", flag_values=FLAGS)
flags.DEFINE_string("label", None, "The class of every sample, by name or number.", FLAGS)
flags.DEFINE_float(
    "truncation", 1.0, "Scales the latents: under 1 gives less variety.", 0, 10, FLAGS
)
flags.DEFINE_string("latents", None, "A .npy of your own latents, one a row.", FLAGS)
flags.DEFINE_string("project", None, "An image file whose nearest sample to find.", FLAGS)
flags.DEFINE_bool("class_sheet", False, "A row for each class, from the same latents.", FLAGS)
flags.DEFINE_integer(
    "interpolate", None, "Frames from each sample to the next, in a loop.", 1, None, FLAGS
)
flags.DEFINE_string("save_latents", None, "A .npy to save the latents and classes in.", FLAGS)
flags.DEFINE_integer("index", None, "Select one sample of the seed, from 0.", 0, 2**32, FLAGS)
flags.DEFINE_float("strength", None, "Of variations, from 0 to 1. Default: 0.4.", 0, 1, FLAGS)
flags.DEFINE_bool("directions", False, "A row of edits for each principal direction.", FLAGS)
flags.DEFINE_bool("balanced", False, "As many samples of each class. Implies --by_class.", FLAGS)
flags.DEFINE_bool("by_class", False, "Write a subdirectory for each class.", FLAGS)
flags.DEFINE_integer("scale", 1, "Enlarge the samples by repeating pixels.", 1, None, FLAGS)
flags.DEFINE_float("fps", None, "The frame rate of a .gif or .mp4.", 0.1, 240, FLAGS)


def main() -> None:
    cli.require_flags(FLAGS, "model", "output")
    from tfgan_zoo.serving.sampling import SampleOptions, write_samples

    options = SampleOptions(**{name: FLAGS[name].value for name in FLAGS if name != "verbose"})
    print(*write_samples(options), sep="\n")


if __name__ == "__main__":
    cli.run_command(main, FLAGS, __doc__)
