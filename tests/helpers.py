import gzip
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

from tfgan_zoo.config.variant_specs import VARIANT_SPECS

GENERATION_VARIANTS = [name for name, spec in VARIANT_SPECS.items() if spec.task == "generation"]
ROOT = Path(__file__).parent.parent
COMMANDS = ("train", "sample", "translate", "export", "evaluate", "compare", "theory", "list")


def start_command(name, *arguments, env=None, cwd=None, preexec_fn=None, **flags):
    """Starts `python -m tfgan_zoo.NAME` as a real process."""
    options = [f"--{flag}={value}" for flag, value in flags.items()]
    return subprocess.Popen(
        [sys.executable, "-m", f"tfgan_zoo.{name}", *arguments, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        cwd=cwd,
        preexec_fn=preexec_fn,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
    )


def wait_for_process(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run_command(name, *arguments, **options):
    return wait_for_process(start_command(name, *arguments, **options))


def run_python(code, *arguments):
    """Return the output of `code`, run in a new process."""
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        timeout=300,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def assert_cli_error(result, *fragments):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    last = result.stderr.splitlines()[-1]
    assert last.startswith("error: ")
    for fragment in fragments:
        assert fragment in last


def read_last_checkpoint(workdir):
    with np.load(max((workdir / "checkpoints").glob("step_*.npz"))) as stored:
        return {name: stored[name] for name in stored.files if name != "record"}


def assert_same_state(first, second):
    first, second = read_last_checkpoint(first), read_last_checkpoint(second)
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name)


def build_dense_networks(outputs=1, dimensions=3, seed=0):
    """A user's own small networks."""
    import keras

    keras.utils.set_random_seed(seed)
    dense = keras.layers.Dense
    generator = keras.Sequential([keras.Input((4,)), dense(8, "tanh"), dense(dimensions)])
    critic = keras.Sequential([keras.Input((dimensions,)), dense(8, "tanh"), dense(outputs)])
    return generator, critic


def compute_numerical_gradient(function, point, step=1e-5):
    """A NumPy function's gradient by central differences."""
    gradient = np.zeros(point.shape)
    for index in np.ndindex(point.shape):
        delta = np.zeros(point.shape)
        delta[index] = step
        gradient[index] = (function(point + delta) - function(point - delta)) / (2 * step)
    return gradient


def write_idx(path, array):
    content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    content += array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
