"""Running a .tflite file with LiteRT, without TensorFlow."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.parallel import THREAD_COUNT
from tfgan_zoo.serving.sampler import Runtime, wrap_runtime
from tfgan_zoo.storage.metadata import METADATA_FILE, ModelMetadata


def attach_metadata(path: Path, metadata: ModelMetadata) -> None:
    """Append model.json as a zip, which is how TFLite models carry associated files."""
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo(METADATA_FILE), metadata.encode())


def read_min_runtime_version(content: bytes) -> str:
    """Return the oldest TFLite runtime that has the file's ops, as the converter recorded it."""
    from ai_edge_litert.schema_py_generated import Model

    model = Model.GetRootAs(content)
    entries = map(model.Metadata, range(model.MetadataLength()))
    index = next(entry.Buffer() for entry in entries if entry.Name() == b"min_runtime_version")
    return str(model.Buffers(index).DataAsNumpy().tobytes().rstrip(b"\0"), "ascii")


def load_tflite(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            metadata = ModelMetadata.decode(archive.read(METADATA_FILE), path)
    except (zipfile.BadZipFile, KeyError) as error:
        raise ZooError(
            f"cannot read {METADATA_FILE} from {path}: "
            "the file is truncated or is not a tfgan_zoo TFLite export"
        ) from error
    content = path.read_bytes()
    try:
        idle_runners = [_create_runner(content, metadata)]
    except (ValueError, RuntimeError) as error:
        raise ZooError(f"{path} is corrupt: {summarize_error(error)}") from error

    def run_model(**inputs: np.ndarray) -> np.ndarray:
        # One interpreter for each thread scales better than one interpreter with many threads.
        try:
            runner = idle_runners.pop()
        except IndexError:
            runner = _create_runner(content, metadata)
        outputs = runner(**inputs)
        idle_runners.append(runner)
        return outputs

    return wrap_runtime(metadata, run_model, THREAD_COUNT)


def _create_runner(content: bytes, metadata: ModelMetadata) -> Runtime:
    """Return a runtime that is not thread-safe."""
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    signature = interpreter.get_signature_runner()
    input_indices = {name: x["index"] for name, x in signature.get_input_details().items()}
    shapes = {name: tuple(x["shape"]) for name, x in signature.get_input_details().items()}
    output_index = signature.get_output_details()[metadata.spec.name]["index"]
    del signature  # The interpreter refuses to run while a signature runner refers to it.

    def run_model(**inputs: np.ndarray) -> np.ndarray:
        count, outputs = len(next(iter(inputs.values()))), None
        for name, values in inputs.items():  # A translator's ops work at any size.
            if (shape := (1, *values.shape[1:])) != shapes[name]:
                interpreter.resize_tensor_input(input_indices[name], shape)
                interpreter.allocate_tensors()
                shapes[name] = shape
        for index in range(count):  # The file's batch size is 1.
            for name, values in inputs.items():
                interpreter.set_tensor(input_indices[name], values[index : index + 1])
            interpreter.invoke()
            result = interpreter.get_tensor(output_index)
            if count == 1:
                return result
            outputs = (
                np.empty((count, *result.shape[1:]), np.float32) if outputs is None else outputs
            )
            outputs[index] = result[0]
        assert outputs is not None
        return outputs

    return run_model
