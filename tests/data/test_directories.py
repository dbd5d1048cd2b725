import io
import json
import os
import re
import shutil
import struct
import time
import zipfile
import zlib

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms

from tfgan_zoo import ZooError
from tfgan_zoo.data import directories, image_io, ingest
from tfgan_zoo.data.dataset import ResizeOptions
from tfgan_zoo.data.sources import load_dataset

Y, X = np.mgrid[:32, :48]
IMAGE = np.stack([40 + 4 * X, 30 + 6 * Y, 220 - 2 * X - 2 * Y], axis=-1).astype(np.uint8)
GREY = IMAGE[..., 0]


def save_image(path, pixels=IMAGE, kind=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, kind, **options)


def load_only_image(directory, **resize):
    (image,) = load_dataset(directory, resize=ResizeOptions(**resize)).examples
    return image.astype(int)


def assert_close(actual, expected, mean_error=0.0):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).mean() <= mean_error


@pytest.mark.parametrize(
    ("kind", "loss"),
    [
        ("PNG", 0),
        ("BMP", 0),
        ("TIFF", 0),
        ("JPEG", 2),
        ("WEBP", 2),
        ("GIF", 4),
        ("AVIF", 2),
        ("HEIF", 2),
    ],
)
@pytest.mark.parametrize("name", ["photo [1] 猫/IMG 1.JPG", "a.png", "scan"])
def test_every_format_under_any_name_gives_the_image(tmp_path, kind, loss, name):
    save_image(tmp_path / name, kind=kind, quality=95) if loss else save_image(
        tmp_path / name, kind=kind
    )
    assert_close(load_only_image(tmp_path), IMAGE, loss)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, kind, orientation):
    transpose = Image.Transpose
    stored_as = [None, transpose.FLIP_LEFT_RIGHT, transpose.ROTATE_180, transpose.FLIP_TOP_BOTTOM]
    stored_as += [
        transpose.TRANSPOSE,
        transpose.ROTATE_90,
        transpose.TRANSVERSE,
        transpose.ROTATE_270,
    ]
    image, exif = Image.fromarray(IMAGE), Image.Exif()
    exif[0x0112] = orientation
    stored = image.transpose(stored_as[orientation - 1]) if orientation > 1 else image
    save_image(tmp_path / "a.img", stored, kind, exif=exif.tobytes())
    assert_close(load_only_image(tmp_path), IMAGE, 4)


@pytest.mark.parametrize(
    ("image", "kind", "expected", "loss"),
    [
        (Image.fromarray(IMAGE).quantize(), "PNG", IMAGE, 4),
        (Image.fromarray(IMAGE).convert("CMYK"), "JPEG", IMAGE, 2),
        (Image.fromarray(IMAGE).convert("CMYK"), "TIFF", IMAGE, 0),
        (Image.fromarray(IMAGE).convert("RGBA"), "PNG", IMAGE, 0),
        (Image.fromarray(GREY).convert("LA"), "PNG", GREY[..., None], 0),
        (Image.fromarray(GREY), "WEBP", GREY[..., None], 2),
        (Image.fromarray(GREY > 99), "PNG", (GREY[..., None] > 99) * 255, 0),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "PNG", GREY[..., None], 0),
        (Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), "TIFF", GREY[..., None], 0),
        (Image.fromarray(GREY / np.float32(255)), "TIFF", GREY[..., None], 0),
    ],
)
def test_every_mode_gives_the_image(tmp_path, image, kind, expected, loss):
    save_image(tmp_path / "a.png", image, kind)
    assert_close(load_only_image(tmp_path), expected, loss)


@pytest.mark.parametrize(("mode", "kind"), [("RGB", "JPEG"), ("RGBA", "PNG"), ("RGB", "HEIF")])
def test_colour_profile_is_converted_to_srgb(tmp_path, mode, kind):
    # sRGB with its red and blue primaries exchanged.
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    stored = Image.fromarray(IMAGE[..., ::-1]).convert(mode)
    save_image(tmp_path / "a.jpg", stored, kind, icc_profile=swapped, quality=95)
    assert_close(load_only_image(tmp_path), IMAGE, 3)


def test_transparency_is_preserved_or_composited(tmp_path):
    rgba = np.dstack([IMAGE, np.where(X < 24, 255, 0).astype(np.uint8)])
    save_image(tmp_path / "a.png", rgba)
    assert_close(load_only_image(tmp_path), rgba * (X < 24)[..., None])
    assert_close(load_only_image(tmp_path, channels=3), np.where((X < 24)[..., None], IMAGE, 255))


def test_one_colour_image_among_grey_ones_keeps_its_colour(tmp_path):
    for index in range(100):
        save_image(tmp_path / f"{index}.png", IMAGE if index == 77 else GREY)
    assert load_dataset(tmp_path).spec.shape == (32, 48, 3)


def test_resizing_is_antialiased_and_crops_or_pads(tmp_path):
    save_image(tmp_path / "a.png", np.tile(np.uint8([0, 255]), (63, 63)))
    assert_close(load_only_image(tmp_path, size=(9, 9)), np.full((9, 9, 1), 127.5), 3)
    padded = load_only_image(tmp_path, size=(8, 8), fit="pad")
    assert not padded[:2].any() and not padded[6:].any() and padded[2:6].min() > 100


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(48, 80)] * 3 + [(500, 500)], (48, 80)),
        ([(256, 256)], (256, 256)),
        ([(3000, 4000)], (96, 128)),
        ([(200, 100), (210, 100), (190, 100)], (128, 64)),
        ([(301, 298), (500, 497), (420, 410)], (128, 124)),
        ([(301, 299), (500, 497), (420, 417)], (128, 128)),
        ([(1, 1)], (4, 4)),
    ],
)
def test_default_size(sizes, expected):
    assert ingest.get_default_size(sizes) == expected


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("paths", "classes", "train", "test"),
    [
        ("a b", (), 2, 2),
        ("set/cat/a set/dog/a set/dog/more/b", ("cat", "dog"), 3, 3),
        ("set/train/10/a set/train/2/a set/test/2/a", ("2", "10"), 2, 1),
        ("train/a train/b Test/a val/a val/b val/c", (), 2, 1),
        ("cat/train/a cat/test/a dog/train/a dog/train/b dog/test/a", ("cat", "dog"), 3, 2),
        ("seg_train/x/a seg_train/y/a seg_test/x/a seg_pred/a", ("x", "y"), 2, 1),
        ("trainA/a trainA/b trainB/a testA/a testB/a", ("trainA", "trainB"), 3, 2),
        ("stress_test/a weight_training/a", ("stress_test", "weight_training"), 2, 2),
        ("a_test/a b_train/a yoga/a", ("a_test", "b_train", "yoga"), 3, 3),
        ("bus/a train/a", ("bus", "train"), 2, 2),
        ("猫/a cafe\u0301/a", ("café", "猫"), 2, 2),
    ],
)
def test_classes_and_splits(tmp_path, caplog, paths, classes, train, test, zipped):
    source = tmp_path / "data"
    for path in paths.split():
        save_image(source / f"{path}.png")
    for ignored in ("__MACOSX/x/a.png", "._a.png", ".ipynb_checkpoints/a.png"):
        save_image(source / ignored, kind="PNG")
    for ignored in ("Thumbs.db", "README.txt", "docs/labels.csv"):
        (source / ignored).parent.mkdir(exist_ok=True)
        (source / ignored).write_text("not a image")
    if zipped:
        source = shutil.make_archive(source, "zip", source)
    dataset = load_dataset(source)
    assert (dataset.class_names, len(dataset)) == (classes, train)
    assert len(load_dataset(source, "test")) == test
    assert not caplog.records


def test_corrupt_files_are_logged_on_every_open(tmp_path, caplog):
    save_image(tmp_path / "x/good.png")
    save_image(tmp_path / "y/good.png", 255 - IMAGE)
    (tmp_path / "x/empty.jpg").touch()
    save_image(tmp_path / "x/cut.jpg")
    (tmp_path / "x/cut.jpg").write_bytes((tmp_path / "x/cut.jpg").read_bytes()[:-60])
    (tmp_path / "x/gone.png").symlink_to("nowhere")
    (tmp_path / "x/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "x/pipe.png")
    for _ in range(2):
        caplog.clear()
        dataset = load_dataset(tmp_path)
        np.testing.assert_array_equal(dataset.examples, [IMAGE, 255 - IMAGE])
        assert dataset.labels.tolist() == [0, 1]
        assert all(name in caplog.text for name in ("empty.jpg", "cut.jpg", "gone.png"))


def test_cache_is_reused_until_a_file_changes(tmp_path, monkeypatch):
    path = tmp_path / "a.bmp"
    save_image(path)
    first = load_dataset(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(image_io, "decode_image")
        assert isinstance(load_dataset(tmp_path).examples, np.memmap)
    before = path.stat()
    time.sleep(0.02)
    save_image(path, 255 - IMAGE)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    second = load_dataset(tmp_path)
    assert_close(second.examples[0].astype(int), 255 - IMAGE)
    assert_close(first.examples[0].astype(int), IMAGE)
    assert second.digest != first.digest
    os.truncate(second.examples.filename, 10)
    assert_close(load_only_image(tmp_path), 255 - IMAGE)


def test_inferred_shape_shares_its_cache_entry(tmp_path, monkeypatch):
    save_image(tmp_path / "a.png")
    load_dataset(tmp_path)
    assert load_only_image(tmp_path, size=(16, 24)).shape == (16, 24, 3)
    assert load_only_image(tmp_path, channels=1).shape == (32, 48, 1)
    monkeypatch.delattr(image_io, "decode_image")
    assert_close(load_only_image(tmp_path, size=(32, 48), channels=3), IMAGE)
    assert load_only_image(tmp_path, size=(16, 24), channels=3).shape == (16, 24, 3)


def test_image_past_the_pixel_limit_is_rejected_from_its_header(tmp_path):
    png = io.BytesIO()
    Image.new("L", (1, 1)).save(png, "PNG")
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png.getvalue()[24:29]
    crc = struct.pack(">I", zlib.crc32(header))
    (tmp_path / "huge.png").write_bytes(png.getvalue()[:12] + header + crc + png.getvalue()[33:])
    with pytest.raises(ZooError, match="huge.png.*256,000,000 pixels"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("limit", ["MAX_MEMBER_BYTES", "MAX_ARCHIVE_BYTES"])
def test_archive_past_a_limit_is_rejected(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(directories, limit, 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(2000))
    with pytest.raises(ZooError, match="limit"):
        load_dataset(tmp_path / "a.zip")


def test_sources_without_images_name_the_cause(tmp_path):
    (tmp_path / "a.zip").write_text("cut short")
    for source, expected_message in [
        ("", "no readable images"),
        ("a.zip", "zip"),
        ("b", "does not exist"),
    ]:
        with pytest.raises(ZooError, match=expected_message):
            load_dataset(tmp_path / source)


def make_png_chunk(name, content, crc_error=0):
    crc = zlib.crc32(name + content) ^ crc_error
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", crc)


@pytest.mark.parametrize(
    "chunk",
    [
        make_png_chunk(b"zTXt", b"XMP\0\0" + zlib.compress(b"x" * 3_000_000)),
        make_png_chunk(b"tEXt", b"a\0b", crc_error=1),
        make_png_chunk(b"iCCP", b"a\0\1invalid"),
        make_png_chunk(b"pHYs", b"12"),
    ],
    ids=lambda chunk: chunk[4:8].decode(),
)
def test_png_metadata_does_not_affect_pixels(tmp_path, chunk):
    save_image(path := tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:33] + chunk + path.read_bytes()[33:])
    assert_close(load_only_image(tmp_path), IMAGE)


def test_png_with_a_16_bit_transparent_color(tmp_path):
    pixels = np.where((Y < 8)[..., None], (1000, 2000, 3000), IMAGE.astype(int) * 257)
    content = pyvips.Image.new_from_array(
        np.uint16(pixels), interpretation="rgb16"
    ).pngsave_buffer()
    chunk = make_png_chunk(b"tRNS", struct.pack(">3H", 1000, 2000, 3000))
    (tmp_path / "a.png").write_bytes(content[:33] + chunk + content[33:])
    assert_close(load_only_image(tmp_path), np.dstack([IMAGE, 255 + 0 * Y]) * (Y >= 8)[..., None])


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (IMAGE / np.float32(255), {}),
        (np.float16(IMAGE / 255), {}),
        (np.float32(IMAGE), {}),
        ((IMAGE * np.uint16(257)).transpose(2, 0, 1), {"planarconfig": "separate"}),
        (IMAGE, {"bigtiff": True, "byteorder": ">", "tile": (16, 16), "compression": "zlib"}),
        (
            np.uint8(np.dstack([255 - IMAGE, 0 * X, 255 + 0 * X])),
            {"photometric": "separated", "extrasamples": [2]},
        ),
    ],
)
def test_tiff_layouts(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **{"photometric": "rgb"} | options)
    assert_close(load_only_image(tmp_path), IMAGE)


def test_16_bit_lab_tiff(tmp_path):
    image = pyvips.Image.new_from_array(IMAGE, interpretation="srgb")
    image.colourspace("labs").tiffsave(tmp_path / "a.tif")
    assert_close(load_only_image(tmp_path), IMAGE, 0.5)


@pytest.mark.parametrize("format_name", ["HEIF", "AVIF"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored"),
    # sRGB (200, 60, 40) in Display P3, and in BT.2020 with PQ and with HLG.
    [(12, 13, (185, 71, 51)), (9, 16, (123, 87, 68)), (9, 18, (141, 64, 41))],
)
def test_nclx_color_is_converted_to_srgb(tmp_path, format_name, primaries, transfer, stored):
    path = tmp_path / "a.img"
    save_image(path, Image.new("RGB", (64, 64), stored), format_name, quality=100)
    content = bytearray(path.read_bytes())
    start = content.index(b"colrnclx") + 8
    content[start : start + 4] = struct.pack(">HH", primaries, transfer)
    path.write_bytes(content)
    assert np.abs(load_only_image(tmp_path)[0, 0] - (200, 60, 40)).max() <= 6


def test_stylegan_archive_uses_its_labels_and_not_its_shards(tmp_path):
    names = [f"{index // 2:05d}/img{index}.png" for index in range(5)]
    for name in names:
        save_image(tmp_path / name)
    (tmp_path / "dataset.json").write_text(
        json.dumps({"labels": [[n, i % 2] for i, n in enumerate(names)]})
    )
    assert load_dataset(tmp_path).labels.tolist() == [0, 1, 0, 1, 0]
    (tmp_path / "dataset.json").write_text('{"labels": null}')
    assert load_dataset(tmp_path).class_names == ()


def test_directories_beside_splits_are_named(tmp_path, caplog):
    for name in ("train", "test", "extra"):
        save_image(tmp_path / name / "a.png")
    assert len(load_dataset(tmp_path)) == 1
    assert "extra" in caplog.text
    save_image(tmp_path / "bus/a.png")
    with pytest.raises(ZooError, match="bus, extra beside test, train could be classes or splits"):
        load_dataset(tmp_path)


def test_avif_crop_box_is_applied(tmp_path):
    # A colr box with an ICC profile of 28 bytes has the length of a crop box, which replaces it.
    save_image(path := tmp_path / "a.avif", icc_profile=bytes(28), quality=100)
    crop_box = b"clap" + struct.pack(">8i", 20, 1, 16, 1, 4, 1, -2, 1)
    content = bytearray(path.read_bytes().replace(b"colrprof" + bytes(28), crop_box))
    index = re.findall(rb"ispe|pixi|av1C|colr|clap", content).index(b"clap") + 1
    content[content.index(bytes([index]), content.index(b"ipma") + 15)] |= 0x80  # Essential.
    path.write_bytes(content)
    assert_close(load_only_image(tmp_path), IMAGE[6:22, 18:38], 2)
