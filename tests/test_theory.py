import math

import pytest
from PIL import Image

from tests.helpers import run_command
from tfgan_zoo import ZooError, theory
from tfgan_zoo.evaluation.theory.claims import Claim
from tfgan_zoo.evaluation.theory.suite import EXPERIMENTS
from tfgan_zoo.variants import moments


@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in (1, 2))])
def test_every_claim_holds_and_has_a_figure(tmp_path, seed):
    result = run_command("theory", workdir=tmp_path, seed=seed)
    assert result.returncode == 0, result.stderr
    assert all(Image.open(tmp_path / f"{name}.png").width == 750 for name in EXPERIMENTS)


def test_incorrect_formula_fails_its_claim(tmp_path, monkeypatch):
    original = moments.compute_mean_difference
    monkeypatch.setattr(moments, "compute_mean_difference", lambda *batches: original(*batches) / 2)
    theory.FLAGS(["theory", f"--workdir={tmp_path}", "--experiments=parting_supports"])
    with pytest.raises(ZooError, match="McGan's slope"):
        theory.main()
    assert not any(Claim("", math.nan, 0, 1, relation).holds for relation in "=<>")
