import tracemalloc

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from armsdk.data import sample_set
from armsdk.data.folders import data_paths
from armsdk.errors import InputError
from armsdk.program.plan import Quantization
from tests.data.helpers import lengths, read, stacked

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
GREY = PIXELS[..., 0]
SHAPE = (1, 3, 6, 8)


def save(path, pixels=PIXELS, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def as_input(pixels):
    return (np.broadcast_to(np.atleast_3d(pixels), (6, 8, 3)) / 255).transpose(2, 0, 1)[None]


def turned(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return {"exif": exif}


AS_PEOPLE_SAVE_THEM = {
    "clean": ("a.png", PIXELS, {}, PIXELS, "1 image"),
    "upper case": ("Été 1.BMP", PIXELS, {}, PIXELS, "1 image"),
    "on its side": ("a.png", np.rot90(PIXELS), turned(6), PIXELS, "upright"),
    "mirrored": ("a.png", PIXELS[:, ::-1], turned(2), PIXELS, "upright"),
    "alpha": ("a.png", np.dstack([PIXELS, GREY]), {}, PIXELS, "alpha"),
    "grey": ("a.png", GREY, {}, GREY, "converted to RGB"),
    "grey with alpha": ("a.png", np.dstack([GREY, GREY]), {}, GREY, "alpha"),
    "16 bits": ("a.png", GREY * np.uint16(257), {}, GREY, "16 to 8 bits"),
    "wrong suffix": ("a.jpg", PIXELS, {"format": "PNG"}, PIXELS, "1 image"),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_THEM)
def test_an_image_as_people_save_it_equals_a_clean_one(form, tmp_path):
    name, pixels, options, clean, words = AS_PEOPLE_SAVE_THEM[form]
    save(tmp_path / name, pixels, **options)
    for litter in (".DS_Store", "._a.png", "Thumbs.db"):
        (tmp_path / litter).write_bytes(b"\0\5")
    data = read(tmp_path, SHAPE)
    assert stacked(data) == pytest.approx(as_input(clean)[None], abs=1e-7)
    assert words in data.notes[0]
    assert "skipped" not in data.notes[0]


def test_a_phone_photo_is_turned_before_it_is_resized(tmp_path):
    upright = np.zeros((64, 32, 3), np.uint8)
    upright[:32] = 255
    save(tmp_path / "IMG_1.JPG", np.rot90(upright), **turned(6))
    assert stacked(read(tmp_path, SHAPE))[0, 0, 0, [0, -1]] == pytest.approx(
        np.array([[1] * 8, [0] * 8]), abs=0.02
    )


@pytest.mark.parametrize(
    ("shape", "mode", "order"),
    [
        ((1, 3, 4, 5), "RGB", (2, 0, 1)),
        ((1, 4, 5, 3), "RGB", (0, 1, 2)),
        ((1, 1, 4, 5), "L", (2, 0, 1)),
        ((1, 4, 5, 1), "L", (0, 1, 2)),
        ((1, 4, 5), "L", (2, 0, 1)),
        ((3, 4, 5), "RGB", (2, 0, 1)),
    ],
)
def test_images_take_the_size_layout_and_channels_of_the_model(shape, mode, order, tmp_path):
    resized = Image.fromarray(PIXELS).convert(mode).resize((5, 4), Image.Resampling.BILINEAR)
    wanted = np.atleast_3d(resized).transpose(order).reshape(shape)
    save(tmp_path / "a.png")
    for source in (tmp_path, tmp_path / "a.png", [Image.fromarray(PIXELS)]):
        data = read(source, shape, scale=1)
        assert np.array_equal(stacked(data)[0], wanted)
        assert "resized to 5 x 4" in data.notes[0]


def test_scale_mean_and_std_apply_by_channel_and_are_reported(tmp_path):
    save(tmp_path / "a.png")
    data = read(tmp_path, SHAPE, scale="1/127.5", mean="0.5, 1, 1.5", std=2)
    wanted = (PIXELS / 127.5 - [0.5, 1, 1.5]) / 2
    assert stacked(data)[0, 0] == pytest.approx(wanted.transpose(2, 0, 1), abs=1e-6)
    assert "scaled by 1/127.5; less mean (0.5, 1, 1.5); divided by std (2)" in data.notes[0]


@pytest.mark.parametrize(("scale", "zero_point"), [(1 / 255, -128), (1 / 127.5, 0), (1.0, -128)])
def test_pixels_fill_the_codes_of_an_8_bit_input(scale, zero_point, tmp_path):
    save(tmp_path / "a.png")
    grid = Quantization(scale, zero_point, -128, 127)
    data = read(tmp_path, (1, 6, 8, 3), dtype=np.int8, grid=grid)
    assert np.array_equal(stacked(data)[0, 0], PIXELS.astype(int) - 128)


def test_preprocess_gets_the_whole_image_or_else_the_resized_one(tmp_path):
    def tensor(image):
        return torch.tensor(np.array(image)).permute(2, 0, 1).float()

    save(tmp_path / "a.png")
    cropped = read(tmp_path, (1, 3, 2, 2), preprocess=lambda image: tensor(image)[:, :2, :2])
    assert np.array_equal(stacked(cropped)[0, 0], PIXELS[:2, :2].transpose(2, 0, 1))
    resized = read(tmp_path, (1, 3, 2, 2), preprocess=tensor)
    assert np.array_equal(stacked(resized), stacked(read(tmp_path, (1, 3, 2, 2), scale=1)))


def test_an_empty_class_keeps_its_number_and_a_loose_image_has_none(tmp_path):
    (tmp_path / "ant").mkdir()
    save(tmp_path / "bee" / "a.png")
    save(tmp_path / "loose.png")
    (tmp_path / "bee" / "loop").symlink_to(tmp_path)
    assert read(tmp_path, SHAPE).labels.indices(2)[0].tolist() == [1, -1]


def test_a_fixed_batch_is_filled_and_the_rest_is_reported(tmp_path):
    for index in range(5):
        save(tmp_path / str(index % 2) / f"{index}.png", np.full_like(PIXELS, index))
    data = read(tmp_path, (2, 3, 6, 8), scale=1)
    assert stacked(data)[:, :, 0, 0, 0].tolist() == [[0, 2], [4, 1]]
    assert data.labels.values == ["0", "0", "0", "1"]
    assert "the last 1 left out" in data.notes[0]


def test_each_folder_of_frames_is_a_recording(tmp_path):
    for name in ("a/1.png", "a/2.png", "b/1.png"):
        save(tmp_path / name)
    assert lengths(read(tmp_path, SHAPE, has_state=True)) == [2, 1]
    assert lengths(read(tmp_path, SHAPE)) == [3]


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
def test_a_cut_image_is_named(suffix, tmp_path):
    path = save(tmp_path / f"a.{suffix}")
    whole = path.read_bytes()
    for length in range(0, len(whole) - 30, 13):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=rf"a\.{suffix}: it is cut short"):
            read(tmp_path, SHAPE)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 48), {}, "not one image.*`preprocess`"),
        (SHAPE, {"mean": "1,2"}, "--mean has 2 values"),
        (SHAPE, {"std": "0"}, "--std cannot be"),
        (SHAPE, {"scale": "1/0"}, "--scale cannot be"),
        (SHAPE, {"preprocess": lambda image: image / 2}, r"a\.png: `preprocess` failed.*PIL"),
        (SHAPE, {"preprocess": lambda image: image}, "must give a tensor"),
        (SHAPE, {"preprocess": np.asarray, "mean": 1}, "takes their place"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_cause(shape, options, message, tmp_path):
    save(tmp_path / "cat" / "a.png")
    with pytest.raises(InputError, match=message):
        read(tmp_path, shape, **options)


def test_other_files_are_never_skipped_silently(tmp_path):
    (tmp_path / "IMG_1.HEIC").touch()
    with pytest.raises(InputError, match=r"only files such as IMG_1\.HEIC"):
        read(tmp_path, SHAPE)
    save(tmp_path / "a.png")
    assert "1 of another kind skipped, such as IMG_1.HEIC" in read(tmp_path, SHAPE).notes[0]


def test_a_large_folder_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(sample_set, "MAX_BYTES_IN_MEMORY", 1 << 16)
    for index in range(100):
        save(tmp_path / f"{index:03}.bmp", np.full_like(PIXELS, index))
    tracemalloc.start()
    samples = read(tmp_path, (1, 3, 128, 128), scale=1).samples
    means = [image.mean() for (image,) in samples]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert means == list(range(100))
    assert peak < 100 * 3 * 128 * 128 / 2  # Half of the pixels, and an eighth of the floats.


def test_a_data_set_depends_on_its_files_and_all_its_folders(tmp_path):
    save(tmp_path / "cat" / "b.png")
    (tmp_path / "ant").mkdir()
    names = {path.relative_to(tmp_path).as_posix() for path in data_paths(tmp_path)}
    assert names == {".", "ant", "cat", "cat/b.png"}
