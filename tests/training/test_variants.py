"""Every variant and network through a few steps, exact resume and export."""

import numpy as np
import pytest

from tests.helpers import GENERATION_VARIANTS, assert_same_state, read_last_checkpoint
from tfgan_zoo import ZooError, load, run
from tfgan_zoo.training import monitor

# Each variant carries a sample of the overrides that combine with any of them.
SAMPLE = {
    "gan": {"packing": 2, "lecam": 0.1},
    "mcgan": {"conditional": True, "classifier": 1.0},
    "wgan": {"network": "dcgan", "conditional": True},
    "wgan_gp": {"network": "resnet", "conditional": True},
    "lsgan": {"network": "stylegan", "conditional": True},
    "sngan": {"precision": "float16"},
    "dragan": {"augment": "diffaugment", "precision": "bfloat16"},
    "ragan": {"network": "maxout", "spectral_norm": True},
    "r3gan": {"xla": True, "precision": "float32"},
    "fisher": {"network": "mlp", "critic_steps": 2, "updates": "alternating"},
    "mmd": {"conditional": True},
    "san": {"network": "mlp", "conditional": True},
    "acgan": {},
    "infogan": {"network": "mlp", "conditional": True},
}
SLOW = ("mmd", "san", "infogan", "r3gan", "ragan", "fisher", "lsgan", "wgan_gp", "sngan", "acgan")
EXHAUSTIVE = [{"conditional": True, "xla": True}, {"precision": "float16"}, {"network": "dcgan"}]


@pytest.mark.parametrize(
    ("variant", "overrides"),
    [
        pytest.param(v, SAMPLE[v], marks=[pytest.mark.slow] * (v in SLOW))
        for v in GENERATION_VARIANTS
    ]
    + [pytest.param(v, c, marks=pytest.mark.slow) for v in GENERATION_VARIANTS for c in EXHAUSTIVE],
    ids=str,
)
def test_steps_resume_exactly_and_export(tmp_path, small_settings, monkeypatch, variant, overrides):
    monkeypatch.setattr(monitor, "MIN_AUGMENTATION_INTERVAL", 2)
    monkeypatch.setattr("tfgan_zoo.variants.augmentation.OVERFIT_THRESHOLD", -1)
    settings = small_settings | overrides | {"variant": variant, "decay": 0, "batch_size": 64}
    with monkeypatch.context() as patch:
        patch.setattr(
            "tfgan_zoo.training.session.finalize_run", lambda *_: None
        )  # It takes longest.
        run(tmp_path / "whole", steps=9, **settings)
        run(tmp_path / "parts", steps=5, **settings)
    metadata = run(tmp_path / "parts", steps=9).metadata
    assert_same_state(tmp_path / "whole", tmp_path / "parts")
    assert read_last_checkpoint(tmp_path / "parts")["generator_optimizer/iteration"] > 0
    assert metadata.files["generator.tflite"]["gpu_delegate_compatible"]
    assert metadata.files["generator_int8.tflite"]["psnr"] >= 35
    assert np.ptp(load(tmp_path / "parts").sample(4))


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"variant": "wgan", "spectral_norm": True}, "undo their clipping"),
        ({"variant": "wgan_gp", "gp": 0}, "nothing bounds"),
        ({"variant": "wgan_gp", "r1": 1}, "set one of them to 0"),
        ({"variant": "acgan", "conditional": False}, "always conditional"),
        ({"variant": "acgan", "packing": 2}, "mix classes"),
        ({"variant": "mcgan", "classifier": 1}, "needs --conditional"),
        ({"variant": "mmd", "patch_head": True}, "all pairs"),
        ({"variant": "gan", "rho": 1}, "belongs to --variant=fisher"),
        ({"packing": 3}, "must divide"),
        ({"augment": "adaptive", "held_out": 0}, "--held_out=0"),
        ({"held_out": 350}, "over half"),
    ],
    ids=str,
)
def test_conflicting_settings_are_rejected(tmp_path, small_settings, overrides, expected_message):
    with pytest.raises(ZooError, match=expected_message):
        run(tmp_path / "run", steps=1, **small_settings | overrides)
    assert not (tmp_path / "run").exists()
