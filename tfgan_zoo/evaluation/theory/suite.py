"""Running the experiments."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import keras
from matplotlib.figure import Figure

from tfgan_zoo import previews
from tfgan_zoo.errors import ZooError, make_unknown_name_error
from tfgan_zoo.evaluation.theory import gan_experiments as gan
from tfgan_zoo.evaluation.theory import mcgan_experiments as mcgan
from tfgan_zoo.evaluation.theory.claims import Claim, Experiment
from tfgan_zoo.storage import files

_EXPERIMENT_LIST: list[Experiment] = [gan.optimal_critic, gan.saturation, gan.descent_on_densities]
_EXPERIMENT_LIST += [gan.equilibrium, gan.divergences, mcgan.parting_supports, mcgan.equal_means]
_EXPERIMENT_LIST += [mcgan.primal_and_dual, mcgan.full_rank, mcgan.wgan_and_batches]
EXPERIMENTS = {experiment.__name__: experiment for experiment in _EXPERIMENT_LIST}


def _is_experiment_figure(path: Path) -> bool:
    content = path.read_bytes()
    return b"Matplotlib" in content[:200] and struct.pack(">II", 750, 300) == content[16:24]


def run_experiments(
    workdir: Path, names: Sequence[str] = (), seed: int = 0
) -> Iterator[tuple[str, Path, list[Claim]]]:
    """Each experiment's summary, figure and claims, as it finishes."""
    for name in names:
        if name not in EXPERIMENTS:
            raise make_unknown_name_error("experiment", name, EXPERIMENTS)
    for path in filter(Path.exists, (workdir / f"{name}.png" for name in names or EXPERIMENTS)):
        if not _is_experiment_figure(path):
            raise ZooError(f"{path} was not written by this command; use another --workdir")
    workdir.mkdir(parents=True, exist_ok=True)
    for name in names or EXPERIMENTS:
        keras.utils.set_random_seed(seed)
        figure = Figure((7.5, 3), layout="constrained")
        claims = EXPERIMENTS[name](figure)
        for axes in figure.axes:
            axes.legend(fontsize=8)
        path = workdir / f"{name}.png"
        files.write_atomic(path, previews.encode_figure(figure))
        yield EXPERIMENTS[name].__doc__ or name, path, claims
