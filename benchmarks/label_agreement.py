"""Trains a classifier on real images and one on samples, and tests each on the other's data.

python benchmarks/label_agreement.py --dataset=fashion_mnist --models=fashion_mnist/best
"""

import keras
import numpy as np
import tables
from absl import app, flags

import tfgan_zoo
from tfgan_zoo.data.sources import load_dataset, resolve_source

flags.DEFINE_string("dataset", "fashion_mnist", "Labelled images, with a test split.")
flags.DEFINE_list("models", "fashion_mnist/best", "Conditional generators of that data.")


def train_classifier(images, labels):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    stack = [keras.Input(images.shape[1:]), layers.Rescaling(1 / 255)]
    stack += [layers.Conv2D(filters, 4, 2, "same", activation="relu") for filters in (32, 64)]
    stack += [layers.Flatten(), layers.Dense(128, "relu")]
    model = keras.Sequential([*stack, layers.Dense(int(labels.max()) + 1, "softmax")])
    model.compile(keras.optimizers.Adam(2e-3), "sparse_categorical_crossentropy")
    model.fit(np.asarray(images), labels, 128, epochs=4, verbose=0)
    return model


def compute_accuracy(classifier, images, labels):
    predictions = classifier.predict(np.asarray(images), 500, verbose=0).argmax(axis=1)
    return np.mean(predictions == labels)


def score_on_test_set(classifier, test):
    return {
        "accuracy on the real test set": compute_accuracy(classifier, test.examples, test.labels)
    }


def main(_):
    train, test = (
        load_dataset(resolve_source(flags.FLAGS.dataset), split) for split in ("train", "test")
    )
    real_classifier = train_classifier(train.examples, train.labels)
    real_row = {"trained on": "real images"} | score_on_test_set(real_classifier, test)
    rows = [real_row]
    for model in flags.FLAGS.models:
        samples = tfgan_zoo.load(model).sample(len(train), labels=train.labels)
        real_row[f"accuracy on `{model}`"] = compute_accuracy(
            real_classifier, samples, train.labels
        )
        classifier = train_classifier(samples, train.labels)
        rows.append({"trained on": f"`{model}`"} | score_on_test_set(classifier, test))
    tables.replace_table("labels", rows)


if __name__ == "__main__":
    app.run(main)
