"""A model's variables by name, as checkpoints store them. Frozen networks are left out."""

import collections
from typing import Any

import numpy as np

from tfgan_zoo.errors import ZooError
from tfgan_zoo.networks.factory import name_variables
from tfgan_zoo.storage.checkpoints import Checkpoint
from tfgan_zoo.variants.base import BaseGAN

NETWORK_GROUPS = ("generator", "critic", "average")


def get_named_variables(model: BaseGAN) -> dict[str, Any]:
    """Names are GROUP/PATH. Within a group, the order is that of Keras' `weights`."""
    names = name_variables(model, "variant")
    for group, networks in (("critic", model.critics), ("generator", model.generators)):
        for index, network in reversed(list(enumerate(networks))):
            names |= name_variables(network, f"{group}/{index}" if index else group)
    for weight, mean in zip(model.generator_weights, model.average.means, strict=True):
        names[id(mean)] = f"average/{names[id(weight)]}"
    frozen_ids = {
        id(variable) for network in model.frozen_networks for variable in network.variables
    }
    variables = {names[id(w)]: w for w in model.weights if id(w) not in frozen_ids}
    variables |= {
        f"dropout/{names[id(s)]}": s for s in model.seed_states if id(s) not in frozen_ids
    }
    if not model.compiled:
        return variables
    for group, optimizer, weights in (
        ("generator", model.optimizer, model.generator_weights),
        ("critic", model.critic_optimizer, model.critic_weights),
    ):
        inner: Any = getattr(optimizer, "inner_optimizer", optimizer)
        counts: collections.Counter[str] = collections.Counter()
        for variable in inner.variables:
            name, slot = variable.name, variable.name.rpartition("_")[2]
            if slot in ("momentum", "velocity"):  # Each kind of slot is in the weights' order.
                name = f"{slot}/{names[id(weights[counts[slot]])]}"
                counts[slot] += 1
            variables[f"{group}_optimizer/{name}"] = variable
        inner_ids = set(map(id, inner.variables))
        for variable in (v for v in optimizer.variables if id(v) not in inner_ids):
            variables[f"{group}_loss_scale/{variable.name}"] = variable
    return variables


def get_state(model: BaseGAN) -> dict[str, np.ndarray]:
    return {name: np.array(value.numpy()) for name, value in get_named_variables(model).items()}


def restore_state(model: BaseGAN, checkpoint: Checkpoint, groups: tuple[str, ...] = ()) -> None:
    """Assign the variables of `groups`, or all variables."""
    variables = get_named_variables(model)
    arrays = checkpoint.get_arrays(variables)
    for name, variable in variables.items():
        group = name.partition("/")[0]
        # A run that has just switched to float16 has no stored loss scale.
        if (groups and group not in groups) or (name not in arrays and "loss_scale" in group):
            continue
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise ZooError(f"the checkpoint has no array {name} of shape {tuple(variable.shape)}")
        variable.assign(arrays[name])
    model.step.assign(checkpoint.progress.step)
