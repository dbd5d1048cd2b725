"""Translates images of any size with a trained pix2pix, cyclegan or srgan generator.

python -m tfgan_zoo.translate --model=runs/facades-pix2pix --input=sketch.png --output=photo.png
"""

from pathlib import Path

from absl import flags

from tfgan_zoo import cli
from tfgan_zoo.config import catalog
from tfgan_zoo.errors import ZooError

FLAGS = flags.FlagValues()
flags.DEFINE_string("model", None, cli.MODEL_HELP, FLAGS)
flags.DEFINE_string("input", None, "An image file, a directory, a .zip, .npy or .npz.", FLAGS)
flags.DEFINE_string(
    "output", None, "x.png for one image, x.npy for an array, or DIR/ for a file each.", FLAGS
)
flags.DEFINE_bool("inverse", False, "Use cyclegan's generator from targets to inputs.", FLAGS)


def main() -> None:
    cli.require_flags(FLAGS, "model", "input", "output")
    input_path = Path(catalog.resolve_name("input", FLAGS.input))
    from tfgan_zoo.serving.loading import load
    from tfgan_zoo.serving.translation_files import translate_files
    from tfgan_zoo.serving.translator import Translator

    if not isinstance(translator := load(FLAGS.model, FLAGS.inverse), Translator):
        raise ZooError(f"--model={FLAGS.model} generates from latents; use tfgan_zoo.sample")
    print(translate_files(translator, input_path, FLAGS.output))


if __name__ == "__main__":
    cli.run_command(main, FLAGS, __doc__)
