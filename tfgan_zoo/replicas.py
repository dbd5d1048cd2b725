"""Collective operations that make a step independent of the number of replicas."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def get_count() -> int:
    return int(tf.distribute.get_strategy().num_replicas_in_sync)


def gather_batch(tensor: tf.Tensor) -> tf.Tensor:
    """Concatenate all replicas' batches, so that a loss sees the global batch. Differentiable."""
    if get_count() == 1:
        return tensor
    return tf.distribute.get_replica_context().all_gather(tensor, axis=0)


def reduce_mean(tensor: tf.Tensor) -> tf.Tensor:
    """Average over the replicas. Differentiable."""
    return tensor if get_count() == 1 else tf.reduce_mean(gather_batch(tensor[None]), axis=0)


def sample_normal(shape: Sequence[Any], seed: tf.Tensor) -> tf.Tensor:
    return _sample_shard(tf.random.stateless_normal, shape, seed)


def sample_uniform(shape: Sequence[Any], seed: tf.Tensor) -> tf.Tensor:
    return _sample_shard(tf.random.stateless_uniform, shape, seed)


def _sample_shard(
    sample: Callable[..., tf.Tensor], shape: Sequence[Any], seed: tf.Tensor
) -> tf.Tensor:
    """Return this replica's shard of one global random tensor."""
    if get_count() == 1:
        return sample(shape, seed)
    replica_index = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.gather(sample((get_count(), *shape), seed), replica_index)
