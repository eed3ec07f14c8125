import io
import zipfile

import numpy as np
import pytest
import torch

from armsdk.data import files
from armsdk.data.samples import read_samples
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from armsdk.support.host_memory import reporting_out_of_memory

IMAGE = TensorSpec((1, 3, 4, 5), np.dtype(np.float32))
TOKENS = TensorSpec((1, 2), np.dtype(np.int32))
CLEAN = np.random.default_rng(0).standard_normal((2, 1, 3, 4, 5)).astype(np.float32)
TENSORS = list(torch.tensor(CLEAN))


def saved(folder, name, save, data):
    with (folder / name).open("wb") as file:
        save(file, data)
    return folder / name


def save_torch(file, data):
    torch.save(data, file)


AS_PEOPLE_SAVE_THEM = {
    "clean": ("x.npy", np.save, CLEAN),
    "float64": ("x.npy", np.save, CLEAN.astype(np.float64)),
    "big-endian": ("x.npy", np.save, CLEAN.astype(">f4")),
    "fortran": ("x.npy", np.save, np.asfortranarray(CLEAN)),
    "no batch axis": ("x.npy", np.save, CLEAN[:, 0]),
    "upper case and accents": ("données de test.NPY", np.save, CLEAN),
    "unnamed": ("x.npz", np.savez, CLEAN),
    "compressed": ("x.NPZ", np.savez_compressed, CLEAN),
    "named": ("x.npz", lambda f, x: np.savez(f, input_0=x, labels=[1, 2]), CLEAN),
    "beside a pickle": ("x.npz", lambda f, x: np.savez(f, input_0=x, notes={"a": 1}), CLEAN),
    "own name": ("x.npz", lambda f, x: np.savez(f, images=x), CLEAN),
    "tensor": ("x.PT", save_torch, torch.tensor(CLEAN)),
    "list": ("x.pt", save_torch, TENSORS),
    "tuples": ("x.pt", save_torch, [(x,) for x in TENSORS]),
    "dictionary": ("x.pt", save_torch, {"input_0": torch.tensor(CLEAN)}),
    "gradients": ("x.pt", save_torch, [x.clone().requires_grad_() for x in TENSORS]),
    "channels last": (
        "x.pt",
        save_torch,
        [x.to(memory_format=torch.channels_last) for x in TENSORS],
    ),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_THEM)
def test_a_file_as_people_save_it_equals_a_clean_one(form, tmp_path):
    samples = read_samples(saved(tmp_path, *AS_PEOPLE_SAVE_THEM[form]), [IMAGE], "inputs")
    assert [(x.shape, x.dtype) for (x,) in samples] == [(IMAGE.shape, IMAGE.dtype)] * 2
    assert b"".join(x.data.tobytes() for (x,) in samples) == CLEAN.tobytes()


@pytest.mark.parametrize("one", [CLEAN[0], CLEAN[0, 0], (TENSORS[0],)])
def test_one_sample_needs_no_sample_axis(one):
    ((sample,),) = read_samples(one, [IMAGE], "inputs")
    assert np.array_equal(sample, CLEAN[0])


def test_several_tensors_pair_up_by_name():
    data = {"input_1": np.array([[1, 2], [3, 4]]), "input_0": CLEAN}
    samples = read_samples(data, [IMAGE, TOKENS], "inputs")
    assert np.array_equal(samples[1][0], CLEAN[1])
    assert samples[1][1].tolist() == [[3, 4]]
    assert samples[1][1].dtype == np.int32


@pytest.mark.parametrize(
    ("data", "specs", "role", "message"),
    [
        (np.moveaxis(CLEAN, -3, -1), [IMAGE], "inputs", "looks like NHWC.*moveaxis"),
        (np.zeros((3, 4, 5), np.uint8), [IMAGE], "inputs", "uint8.*divide by 255"),
        (CLEAN * np.nan, [IMAGE], "calibration", "NaN or infinity.*Remove"),
        (CLEAN * np.inf, [IMAGE], "calibration", "NaN or infinity"),
        (CLEAN * np.nan, [IMAGE], "inputs", "NaN"),
        (CLEAN[:0], [IMAGE], "calibration", "no samples"),
        ([], [IMAGE], "calibration", "no samples"),
        ("absent", [IMAGE], "calibration", "no file absent"),
        (np.zeros((7, 7), np.float32), [IMAGE], "expected", r"output_0 has shape \(7, 7\)"),
        (np.array([[0.5, 1]]), [TOKENS], "inputs", "not int32"),
        (np.array([[2**40, 1]]), [TOKENS], "inputs", "not int32"),
        (np.array(["a"]), [TensorSpec((1,), IMAGE.dtype)], "inputs", "<U1"),
        ({"a": CLEAN, "b": CLEAN}, [IMAGE], "inputs", "Name the arrays input_0"),
        ({"input_0": CLEAN, "input_1": CLEAN}, [IMAGE], "inputs", "Name the arrays input_0"),
        ((CLEAN, np.ones((3, 2), int)), [IMAGE, TOKENS], "inputs", "input_0 has 2, input_1 has 3"),
        ([(CLEAN[0], np.array(1))], [IMAGE], "expected", "2 tensors, but the model has 1"),
        ([(CLEAN[0],) * 3], [IMAGE], "inputs", "3 tensors, but the model has 1"),
        (np.stack([CLEAN, CLEAN]), [IMAGE], "inputs", "one more leading axis"),
        (3, [IMAGE], "inputs", "found a int"),
    ],
)
def test_data_that_does_not_fit_is_refused_with_the_cause(data, specs, role, message):
    with pytest.raises(InputError, match=message):
        read_samples(data, specs, role)


@pytest.mark.parametrize("form", ["clean", "compressed", "list"])
def test_a_cut_file_is_refused_at_any_length(form, tmp_path):
    path = saved(tmp_path, *AS_PEOPLE_SAVE_THEM[form])
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"cut short|damaged"):
            read_samples(path, [IMAGE], "inputs")


def test_a_header_that_claims_terabytes_is_damage_and_not_a_lack_of_memory(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (1 << 50,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match="damaged"), reporting_out_of_memory():
        files.read_tensor_file(tmp_path / "x.npz")


class LeavesAMark:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return self.mark.touch, ()


@pytest.mark.parametrize(
    ("name", "save"), [("x.npy", np.save), ("x.npz", np.savez), ("x.pt", save_torch)]
)
def test_tensor_files_are_never_unpickled(name, save, tmp_path):
    path = saved(tmp_path, name, save, [LeavesAMark(tmp_path / "mark")])
    with pytest.raises(InputError, match="does not unpickle"):
        read_samples(path, [IMAGE], "inputs")
    assert not (tmp_path / "mark").exists()


def test_the_size_limit_counts_what_an_archive_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_TENSOR_FILE_BYTES", 10_000)
    path = saved(tmp_path, "x.npz", np.savez_compressed, np.zeros(10_000))
    assert path.stat().st_size < 1000
    with pytest.raises(InputError, match="limit"):
        files.read_tensor_file(path)


def test_saved_outputs_have_the_sample_axis_and_the_name_given(tmp_path):
    files.save_outputs(tmp_path / "out", [(CLEAN[0], np.array(3))])
    assert zipfile.is_zipfile(tmp_path / "out")
    arrays = np.load(io.BytesIO((tmp_path / "out").read_bytes()))
    assert np.array_equal(arrays["output_0"], CLEAN[:1])
    assert arrays["output_1"].tolist() == [3]
