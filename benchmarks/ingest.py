"""Time and memory to decode a directory of small JPEGs, and to open its cache again.

python benchmarks/ingest.py 50000 500000
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tables
from absl import app
from PIL import Image

LOAD = """
import resource, sys
from tfgan_zoo.data.sources import load_dataset
load_dataset(sys.argv[1])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def write_images(directory, count):
    rng = np.random.default_rng(0)
    for label in range(100):
        (directory / str(label)).mkdir(parents=True)
        jpeg = io.BytesIO()
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(jpeg, "JPEG")
        for index in range(count // 100):
            (directory / str(label) / f"{index}.jpg").write_bytes(jpeg.getvalue())


def main(arguments):
    rows = []
    for count in map(int, arguments[1:] or [50_000]):
        with tempfile.TemporaryDirectory() as scratch:
            write_images(Path(scratch, "images"), count)
            environment = os.environ | {"TFGAN_ZOO_CACHE": f"{scratch}/cache"}
            rows.append({"files": count})
            for task in ("decode", "reopen"):
                start_time = time.perf_counter()
                command = [sys.executable, "-c", LOAD, f"{scratch}/images"]
                megabytes = int(subprocess.check_output(command, env=environment))
                seconds = time.perf_counter() - start_time
                rows[-1][task] = f"{seconds:.1f} s, {megabytes} MB"
    tables.replace_table("ingest", rows)


if __name__ == "__main__":
    app.run(main)
