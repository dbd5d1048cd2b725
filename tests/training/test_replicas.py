import json

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import GENERATION_VARIANTS, read_last_checkpoint, run_python
from tests.variants.custom_variants import assert_sgd_step
from tfgan_zoo import run

# Logical devices must be set before TensorFlow starts, so they need a process of their own.
ON_TWO_REPLICAS = """
import json, logging, sys, tensorflow as tf, tfgan_zoo
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
logging.getLogger("tfgan_zoo").addHandler(logging.StreamHandler(sys.stdout))
logging.getLogger("tfgan_zoo").setLevel("INFO")
tfgan_zoo.run(sys.argv[1], **json.loads(sys.argv[2]))
"""


@pytest.mark.parametrize(
    "overrides",
    [
        {"variant": "mcgan", "form": "dual", "bound": "standardize", "conditional": True},
        pytest.param(
            {"variant": "mmd", "augment": "diffaugment", "spectral_norm": True, "lecam": 0.1},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"variant": "fisher", "dragan": 1, "packing": 2, "network": "mlp"},
            marks=pytest.mark.slow,
        ),
        *(
            pytest.param({"variant": variant, "conditional": True}, marks=pytest.mark.slow)
            for variant in GENERATION_VARIANTS
        ),
        pytest.param({"variant": "mcgan", "critic_steps": 2}, marks=pytest.mark.slow),
        pytest.param({"variant": "gan", "network": "dcgan", "r1": 1}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_one_sgd_step_on_two_replicas_equals_one_on_a_single_replica(
    tmp_path, small_settings, overrides
):
    settings = small_settings | overrides | {"steps": 1, "optimizer": "sgd", "precision": "float32"}
    run(tmp_path / "one", **settings)
    assert "2 CPU replicas" in run_python(ON_TWO_REPLICAS, tmp_path / "two", json.dumps(settings))
    one, two = read_last_checkpoint(tmp_path / "one"), read_last_checkpoint(tmp_path / "two")
    # SGD's momentum after one step is the update itself, so a wrong scale cannot hide in it.
    updates = [name for name in one if "optimizer" in name and one[name].ndim]
    scale = max(np.abs(one[name]).max() for name in updates)
    assert scale > 1e-5
    for name in updates:
        np.testing.assert_allclose(two[name], one[name], atol=1e-3 * scale, err_msg=name)


def test_plain_fit_runs_under_a_mirrored_strategy():
    code = ON_TWO_REPLICAS.rpartition("tfgan_zoo.run")[0] + (
        "import numpy; from tests.helpers import build_dense_networks\n"
        "with tf.distribute.MirroredStrategy(['CPU:0', 'CPU:1']).scope():\n"
        "    model = tfgan_zoo.variants.McGAN(*build_dense_networks(6), r1=0.1); model.compile()\n"
        "model.fit(numpy.random.default_rng(0).normal(size=(64, 3)), batch_size=16, verbose=0)\n"
        "copies = [w.value.values for w in model.weights]\n"
        "print(int(model.step.numpy()), all(numpy.array_equal(*pair) for pair in copies))"
    )
    assert run_python(code).split() == ["4", "True"]


@pytest.mark.parametrize("variant_name", ["TwoGenerators", "FrozenFeatures"])
def test_base_gan_step_matches_numpy_on_one_and_two_replicas(variant_name):
    assert_sgd_step(variant_name, tf.distribute.get_strategy())
    code = ON_TWO_REPLICAS.rpartition("tfgan_zoo.run")[0] + (
        "from tests.variants.custom_variants import assert_sgd_step\n"
        "assert_sgd_step(sys.argv[1], tf.distribute.MirroredStrategy(['CPU:0', 'CPU:1']))"
    )
    run_python(code, variant_name)
