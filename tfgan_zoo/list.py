"""Lists the variants, presets, data sets and pretrained models.

python -m tfgan_zoo.list [--json]
"""

import json
from pathlib import Path

from absl import flags

from tfgan_zoo import cli
from tfgan_zoo.config import catalog, presets
from tfgan_zoo.config.variant_specs import VARIANT_SPECS

FLAGS = flags.FlagValues()
flags.DEFINE_bool("json", False, "Print lists of names as JSON.", FLAGS)


def _describe_model(directory: Path) -> str:
    from tfgan_zoo.storage.metadata import METADATA_FILE, ModelMetadata

    metadata = ModelMetadata.read(directory / METADATA_FILE)
    classes = f", in {len(metadata.class_names)} classes" if metadata.class_names else ""
    return f"{metadata.training['variant']} for {metadata.spec.describe()}{classes}"


def main() -> None:
    sections = {
        "variants": {name: spec.summary for name, spec in VARIANT_SPECS.items()},
        "presets": {name: presets.read_summary(x) for name, x in catalog.list_presets().items()},
        "datasets": catalog.DATASETS,
        "pretrained": {name: _describe_model(x) for name, x in catalog.list_pretrained().items()},
    }
    if FLAGS.json:
        print(json.dumps({title: list(entries) for title, entries in sections.items()}, indent=2))
        return
    for title, entries in sections.items():
        print(f"{title}:", *(f"  {name:20}{text}" for name, text in entries.items()), sep="\n")


if __name__ == "__main__":
    cli.run_command(main, FLAGS, __doc__)
