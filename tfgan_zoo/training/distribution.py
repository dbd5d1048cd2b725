"""Selecting the distribution strategy, the precision and the compiler."""

import dataclasses
import functools
import logging
import os
from pathlib import Path

import tensorflow as tf

from tfgan_zoo import runtime
from tfgan_zoo.config.options import is_custom_code
from tfgan_zoo.config.settings import Settings
from tfgan_zoo.errors import ZooError
from tfgan_zoo.training.request import get_worker_rank_and_count

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Hardware:
    strategy: tf.distribute.Strategy
    precision: str
    xla: bool
    is_chief: bool
    worker_count: int

    def describe(self) -> str:
        device = "GPU" if tf.config.list_logical_devices("GPU") else "CPU"
        count = self.strategy.num_replicas_in_sync
        devices = f"{count} {device} replicas" if count > 1 else device
        return ", ".join([devices, self.precision] + ["XLA"] * self.xla)

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return each value's maximum over the workers, all of which must make this call."""
        if self.worker_count == 1:
            return list(values)
        distributed = self.strategy.experimental_distribute_values_from_function(
            lambda _: tf.constant([values], tf.float64)
        )
        return self.strategy.gather(distributed, axis=0).numpy().max(axis=0).tolist()


def create_strategy() -> tf.distribute.Strategy:
    """Use the workers in TF_CONFIG, or else all local GPUs. Must precede any TensorFlow op."""
    runtime.enable_memory_growth()
    if get_worker_rank_and_count()[1] > 1:
        return _connect_workers()
    # Several logical CPUs exist only if the caller has configured them.
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return (
        tf.distribute.MirroredStrategy(devices)
        if len(devices) > 1
        else tf.distribute.get_strategy()
    )


@functools.cache
def _connect_workers() -> tf.distribute.Strategy:
    _log.info("Waiting for all %d workers.", get_worker_rank_and_count()[1])
    return tf.distribute.MultiWorkerMirroredStrategy()


def select_hardware(settings: Settings) -> Hardware:
    strategy, gpus = create_strategy(), tf.config.list_physical_devices("GPU")
    replica_count, precision = strategy.num_replicas_in_sync, settings.precision
    if precision == "auto":
        # Points need more resolution than bfloat16 has, and custom networks are untested in it.
        is_suitable = settings.image_size is not None and not is_custom_code(settings.network)
        precision = "bfloat16" if is_suitable and _has_native_bfloat16(gpus) else "float32"
    if settings.xla and replica_count > 1:
        raise ZooError(f"--xla=True works on one device only, not on {replica_count} replicas")
    xla = bool(gpus) and replica_count == 1 if settings.xla is None else settings.xla
    rank, worker_count = get_worker_rank_and_count()
    return Hardware(strategy, precision, xla, rank == 0, worker_count)


def _has_native_bfloat16(gpus: list[tf.config.PhysicalDevice]) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if gpus:
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0,)) >= (8,) for gpu in details)
    cpuinfo = Path("/proc/cpuinfo")
    uses_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") not in ("0", "false")
    return uses_onednn and cpuinfo.exists() and b"avx512_bf16" in cpuinfo.read_bytes()
