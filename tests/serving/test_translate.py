import dataclasses

import numpy as np
import pytest
from PIL import Image

from tests.helpers import assert_cli_error, run_command, run_python
from tfgan_zoo import ZooError, load
from tfgan_zoo.networks import unet
from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.serving import translator as translator_module
from tfgan_zoo.serving.servable import Servable
from tfgan_zoo.serving.translation_files import translate_files

PHOTO = np.random.default_rng(0).integers(0, 256, (21, 35, 3), np.uint8)


@pytest.mark.parametrize("scale", [1, 4])
def test_tiles_give_the_pixels_of_a_single_pass(translation_run, monkeypatch, scale):
    architecture = Architecture("unet", (16, 16, 3), 0, 0.25, input_channels=3, scale=scale)
    generator, rng = unet.build_generator(architecture), np.random.default_rng(0)
    kernel = generator.get_layer("detail").kernel
    kernel.assign(rng.normal(0, 0.1, kernel.shape))
    metadata = dataclasses.replace(
        load(translation_run).metadata, translation=unet.get_geometry(architecture)
    )
    translator = Servable.from_keras(generator, metadata).create_sampler()
    image = rng.integers(0, 256, (500 // scale, 430 // scale, 3), np.uint8)
    expected = translator.translate(image)
    monkeypatch.setattr(translator_module, "_MAX_TILE_OUTPUT_SIDE", 1)
    np.testing.assert_allclose(translator.translate(image), expected, atol=1)
    assert expected.std() > 10


def test_command_keeps_names_and_applies_orientation_without_tensorflow(translation_run, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    Image.fromarray(PHOTO).save(tmp_path / "in/a.png")
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(PHOTO)).save(tmp_path / "in/sub/b.png", exif=exif)
    code = (
        "import sys, atexit, runpy; atexit.register(lambda: print('tensorflow' in sys.modules))\n"
    )
    code += "runpy.run_module('tfgan_zoo.translate', run_name='__main__')"
    flags = f"--model={translation_run}", f"--input={tmp_path}/in", f"--output={tmp_path}/out/"
    assert run_python(code, *flags).split()[-1] == "False"
    translator = load(translation_run)
    for name in ("a.png", "sub/b.png"):
        np.testing.assert_array_equal(
            Image.open(tmp_path / "out" / name), translator.translate(PHOTO)
        )
    array = np.load(translate_files(translator, tmp_path / "in", f"{tmp_path}/out.npy"))
    np.testing.assert_array_equal(array, translator.translate(np.stack([PHOTO] * 2)))


def test_inputs_are_never_overwritten(translation_run, tmp_path):
    Image.fromarray(PHOTO).save(path := tmp_path / "a.png")
    for source, output in [(path, path), (path, f"{tmp_path}/"), (tmp_path, f"{tmp_path}/")]:
        with pytest.raises(ZooError, match="would overwrite"):
            translate_files(load(translation_run), source, str(output))
    np.testing.assert_array_equal(Image.open(path), PHOTO)


def test_wrong_kind_of_model_names_the_other_command(translation_run, finished_run, tmp_path):
    Image.fromarray(PHOTO).save(path := tmp_path / "a.png")
    output = tmp_path / "b.png"
    assert_cli_error(run_command("sample", model=translation_run, output=output), "translate")
    assert_cli_error(
        run_command("translate", model=finished_run, input=path, output=output), "sample"
    )
