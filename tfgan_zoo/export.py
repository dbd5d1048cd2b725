"""Writes a trained generator as a SavedModel and TFLite files, and verifies each one.

python -m tfgan_zoo.export --model=runs/fashion_mnist_10k-mcgan --output=shipped
"""

from pathlib import Path

from absl import flags

from tfgan_zoo import cli
from tfgan_zoo.config import catalog
from tfgan_zoo.errors import ZooError

FLAGS = flags.FlagValues()
flags.DEFINE_string("model", None, cli.MODEL_HELP, FLAGS)
flags.DEFINE_string("output", None, "The directory to write into.", FLAGS)
flags.DEFINE_list(
    "formats", list(catalog.DEFAULT_FORMATS), f"Of {', '.join(catalog.FORMAT_FILES)}.", FLAGS
)
flags.DEFINE_bool("offline", False, "Put LiteRT.js in the web directory, not a link to it.", FLAGS)
flags.DEFINE_bool(
    "versioned", False, "Write a SavedModel as TensorFlow Serving's next version.", FLAGS
)


def main() -> None:
    from tfgan_zoo.storage.metadata import describe_export, validate_formats

    cli.require_flags(FLAGS, "model", "output", "formats")
    validate_formats(FLAGS.formats)
    if FLAGS.offline and "web" not in FLAGS.formats:
        raise ZooError("--offline needs web among the --formats")
    if FLAGS.versioned and FLAGS["formats"].present and FLAGS.formats != ["saved_model"]:
        raise ZooError("--versioned writes only a SavedModel, so omit --formats")
    model, directory = catalog.resolve_model(FLAGS.model), Path(FLAGS.output).expanduser()
    from tfgan_zoo.serving import export
    from tfgan_zoo.serving.keras_models import load_servable

    export.validate_output_directory(directory, model)
    if FLAGS.versioned:
        metadata = export.export_version(load_servable(model), directory)
    else:
        metadata = export.export_servable(
            load_servable(model), directory, FLAGS.formats, offline=FLAGS.offline
        )
    print(describe_export(directory, metadata))


if __name__ == "__main__":
    cli.run_command(main, FLAGS, __doc__)
