"""Size and speed of each exported format, through each interface.

python benchmarks/formats.py --model=runs/fashion_mnist_10k-mcgan

The baseline is the generator of TensorFlow's DCGAN tutorial under stock int8 quantisation.
"""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import keras
import numpy as np
import tables
import tensorflow as tf
from absl import app, flags
from ai_edge_litert.interpreter import Interpreter

import tfgan_zoo
from tfgan_zoo.config.catalog import FORMAT_FILES
from tfgan_zoo.serving.export import export_servable
from tfgan_zoo.serving.keras_models import load_servable

flags.DEFINE_string("model", None, "A run or SavedModel.", required=True)
flags.DEFINE_integer("large_count", 1_000_000, "How many int8 samples to stream to a .npy.")


def convert_tutorial_generator():
    layers = keras.layers
    stack = [keras.Input((100,), 1), layers.Dense(7 * 7 * 256, use_bias=False)]
    for filters, stride in ((128, 1), (64, 2), (1, 2)):
        stack += [layers.BatchNormalization(), layers.LeakyReLU()]
        stack += [layers.Reshape((7, 7, 256))] if stride == 1 else []
        stack += [layers.Conv2DTranspose(filters, 5, stride, "same", use_bias=False)]
    generator = keras.Sequential([*stack, layers.Activation("tanh")])
    converter = tf.lite.TFLiteConverter.from_keras_model(generator)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    latents = np.random.default_rng(0).standard_normal((100, 1, 1, 100), np.float32)
    converter.representative_dataset = lambda: map(list, latents)
    return converter.convert()


def measure_seconds(function, number=1):
    return min(timeit.repeat(function, number=number, repeat=5)) / number


def measure_kernel_milliseconds(flatbuffer):
    """For one image, on one thread."""
    interpreter = Interpreter(model_content=flatbuffer, num_threads=1)
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        values = np.random.default_rng(0).random(details["shape"]).astype(details["dtype"])
        interpreter.set_tensor(details["index"], values)
    return 1e3 * measure_seconds(interpreter.invoke, 500)


def time_sample_command(model, count, output):
    """Seconds from start to exit, and peak megabytes, as GNU time gives them."""
    command = ["time", "-f", "%e %M", sys.executable, "-m", "tfgan_zoo.sample"]
    command += [f"--model={model}", f"--count={count}", f"--output={output}"]
    seconds, kilobytes = subprocess.run(command, check=True, capture_output=True).stderr.split()[
        -2:
    ]
    return f"{float(seconds):.2f} s, {int(kilobytes) / 1e3:.0f} MB"


def main(_):
    baseline, formats = (
        convert_tutorial_generator(),
        [name for name in FORMAT_FILES if name != "web"],
    )
    with tempfile.TemporaryDirectory() as scratch:
        metadata = export_servable(load_servable(flags.FLAGS.model), Path(scratch), formats)
        rows = []
        for name, result in metadata.files.items():
            path = Path(scratch, name)
            sampler = tfgan_zoo.load(path)
            kernel = measure_kernel_milliseconds(path.read_bytes()) if path.is_file() else None
            rows.append(
                {
                    "file": f"`{name}`",
                    "MB": result["bytes"] / 1e6,
                    "PSNR, dB": result["psnr"],
                    "kernel, ms an image": kernel,
                    "`load().sample`, ms an image": measure_seconds(
                        lambda x=sampler: x.sample(1000)
                    ),
                    "`sample`, 500 images to a PNG": time_sample_command(
                        path, 500, f"{scratch}/a.png"
                    ),
                }
            )
        tables.replace_table("formats", rows)
        print(f"the tutorial's int8 file: {len(baseline) / 1e6:.2f} MB")
        int8 = Path(scratch, FORMAT_FILES["tflite_int8"])
        # Interleaved, so that a change in the machine's speed falls on both.
        ratios = [
            measure_kernel_milliseconds(baseline) / measure_kernel_milliseconds(int8.read_bytes())
            for _ in range(9)
        ]
        print(f"int8 against the tutorial's: {np.median(ratios):.1f} times as fast")
        large_cost = time_sample_command(int8, flags.FLAGS.large_count, f"{scratch}/a.npy")
        print(f"{flags.FLAGS.large_count:,} int8 samples to .npy: {large_cost}")


if __name__ == "__main__":
    app.run(main)
