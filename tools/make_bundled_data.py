"""Rebuilds the bundled data: the first 1,000 training images of each Fashion-MNIST class.

apt-get install dataset-fashion-mnist
python tools/make_bundled_data.py /usr/share/datasets/fashion-mnist
"""

import sys

import numpy as np

from tfgan_zoo.data.sources import BUNDLED_FILE, load_dataset

PER_CLASS = 1000
CLASS_NAMES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


def main(idx_directory: str) -> None:
    full = load_dataset(idx_directory)
    by_class = [np.flatnonzero(full.labels == label) for label in range(len(CLASS_NAMES))]
    indices = np.sort(np.concatenate([indices[:PER_CLASS] for indices in by_class]))
    np.savez_compressed(
        BUNDLED_FILE,
        images=full.examples[indices],
        labels=full.labels[indices].astype(np.uint8),
        class_names=CLASS_NAMES,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
