import numpy as np
import pytest

from armsdk.data.samples import Intake
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from tests.data.helpers import lengths, read, stacked

VALUES = [[1.5, -2, 0.25], [4, 5000, -0.5]]
CLEAN = "a,b,c\n1.5,-2,0.25\n4,5000,-0.5\n"


def saved(folder, text, encoding="utf-8", name="data.csv"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


AS_PEOPLE_SAVE_THEM = {
    "clean": CLEAN,
    "no header": CLEAN[6:],
    "Excel": "\ufeff" + CLEAN[6:].replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "quoted commas": '"1,5","-2","0,25"\n"4","5000","-0,5"',
    "spaces": CLEAN.replace(",", " , "),
    "title": "Run 7,,\n,,\n" + CLEAN,
    "units": CLEAN.replace("c\n", "c\nm,s,kg\n"),
    "empty rows and columns": "\n" + CLEAN.replace("\n", ",,\n,,,,\n"),
    "pandas": ",0,1,2\n0,1.5,-2,0.25\n1,4,5e3,-0.5\n",
    "pandas without index": CLEAN.replace("a,b,c", "0,1,2"),
    "NumPy": "# " + CLEAN,
    "timestamps": "Time (s),x,y,z\n12:00,1.5,-2,0.25\n12:01,4,5000,-0.5\n",
    "remarks": "a,b,c,by,note\n1.5,-2,0.25,me,\n4,5000,-0.5,me,checked\n",
    "sample rate": "Sample rate,100\n" + CLEAN,
    "settings": "Device,A7\nSample rate,100,Hz\nGain,2\n\n" + CLEAN,
    "sample rate and no header": "Sample rate,100\n" + CLEAN[6:],
    "totals": "id,a,b,c\n1,1.5,-2,0.25\n2,4,5000,-0.5\nTotal,5.5,4998,-0.25\nMean,2.7,2499,-0.1",
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_THEM)
def test_a_table_as_people_save_it_equals_a_clean_one(form, tmp_path):
    data = read(saved(tmp_path, AS_PEOPLE_SAVE_THEM[form]), (1, 3))
    assert (stacked(data)[:, 0].tolist(), data.labels) == (VALUES, None)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Label,a,b,c\n1,1.5,-2,0.25\n0,4,5000,-0.5", {}),
        ("a,b,c,y\n1.5,-2,0.25,1.0\n4,5000,-0.5,0.0", {"label_column": "y"}),
        ("1.5,-2,0.25,échec\n4,5000,-0.5,repos", {}),
        ("a,b,c,class\n1.5,-2,0.25,up\n4,5000,-0.5,down\n5.5,4998,-0.25,Total", {}),
        ("n,c,b,a,k\n7,0.25,-2,1.5,1\n8,-0.5,5000,4,0", {"columns": "a..c", "label_column": 5}),
        ("1.5,-2,0.25,thé\n4,5000,-0.5,café", {}),
        ("id,a,b,c,kind\n7,1.5,-2,0.25,1\n8,4,5000,-0.5,0", {"label_column": "Kind"}),
        ("1,1.5,-2,0.25\n0,4,5000,-0.5", {"label_column": 1}),
    ],
)
def test_a_column_of_labels_is_found(text, options, tmp_path):
    data = read(saved(tmp_path, text, "cp1252"), (1, 3), **options)
    assert stacked(data)[:, 0].tolist() == VALUES
    assert data.labels.indices(2)[0].tolist() == [1, 0]
    assert "labels from column" in data.notes[0]


def test_rows_are_windows_steps_or_several_inputs(tmp_path):
    path = saved(tmp_path, CLEAN + CLEAN[6:])
    assert stacked(read(path, (1, 2, 3)))[:, 0].tolist() == [VALUES] * 2
    assert np.array_equal(stacked(read(path, (1, 3, 2)))[1, 0].T, VALUES)
    assert stacked(read(path, (1, 1), (1, 2)), 1)[1, 0].tolist() == VALUES[1][1:]
    assert stacked(read(path, (1, 3), mean=[1, 0, 0], std=0.5))[0, 0].tolist() == [1, -4, 0.5]
    saved(tmp_path, CLEAN, name="more.csv")
    assert lengths(read(tmp_path, (1, 3), has_state=True)) == [4, 2]


def test_named_columns_are_matched_by_name_between_files(tmp_path):
    intake = Intake([TensorSpec((1, 3), np.dtype(np.float32))])
    calibration = intake.read(saved(tmp_path, CLEAN), "calibration")
    other = saved(tmp_path, "t,C,b,a,activity\n7,0.25,-2,1.5,0\n8,-0.5,5000,4,1", name="more.csv")
    assert stacked(intake.read(other, "inputs", like=calibration))[:, 0].tolist() == VALUES
    assert stacked(read(tmp_path, (1, 3)))[:, 0].tolist() == VALUES * 2
    with pytest.raises(InputError, match="line 1 may be a header of numbers"):
        intake.read(saved(tmp_path, "4.5,5.5,6.5\n1,2,3"), "inputs", like=calibration)
    renamed = saved(tmp_path, CLEAN.replace("a,", "d,"))
    with pytest.raises(InputError, match="are 'd', 'b', 'c', but the data before it has 'a', 'b'"):
        intake.read(renamed, "inputs", like=calibration)


@pytest.mark.parametrize("top", ["", "ecg\n", "Sample rate,100\necg\n", "Sample rate,100\n"])
@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 2, 1), (1, 2)])
def test_one_column_is_a_signal(top, shape, tmp_path):
    data = read(saved(tmp_path, top + "1.5\n2.5\n3.5\n-4.5\n"), shape)
    assert stacked(data).reshape(2, 2).tolist() == [[1.5, 2.5], [3.5, -4.5]]


def test_a_class_may_be_called_average(tmp_path):
    data = read(saved(tmp_path, "1,average\n5,good\n2,average\n"), (1, 1))
    assert (stacked(data).ravel().tolist(), data.labels.indices(2)[0].tolist()) == (
        [1, 5, 2],
        [0, 1, 0],
    )


def test_rows_of_noise_are_never_taken_for_a_header_or_for_totals(tmp_path):
    random = np.random.default_rng(0)
    for _ in range(200):
        rows = random.normal(size=(random.integers(2, 30), 3)).round(4)
        np.savetxt(tmp_path / "data.csv", rows, delimiter=",")
        assert np.allclose(stacked(read(tmp_path / "data.csv", (1, 3)))[:, 0], rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("a,b,c\n", "no rows of numbers"),
        (CLEAN[:-6], "line 3 has 2 columns"),
        (CLEAN + "1,2,3,4", "line 4 has 4 columns"),
        (CLEAN.replace("5000", ""), "line 3, column 'b' is empty"),
        (CLEAN.replace("5000", "#N/A"), "line 3, column 'b' holds '#N/A'"),
        (CLEAN.replace("5000", "nan"), "line 3, column 'b' holds 'nan'"),
        (CLEAN[6:].replace("-2", "two"), "line 1, column 2 holds 'two'"),
        (CLEAN.replace("5000", '"5,000"'), "line 3.*decimals or thousands"),
        ('1,"5,000",3', "decimals or thousands"),
        ("1,2,3,4\n5,6,7,8", "4 columns.*--label-column"),
        ("t,x,y,z\n7,1,2,3", "4 columns.*'t' to 'z'.*--columns"),
        ("x,y,z,activity\n1,2,3,0", "4 columns.*--columns"),
        ("time,x,y\n1,2,3", "2 columns.*without column 'time'"),
        ("thumb,index,ring,kind\n1,2,3,0\n4,1,5,1", "whether 'index' holds values"),
        ("0,1,2\n1,2,3", "line 1 may be a header"),
        ("410,435,485\n.1,.5,.2\n.3,.1,.2\n.2,.2,.7", "line 1 may be a header"),
        (CLEAN + "5.5,4998,-0.25", "line 4 holds the sum of each column"),
        ("a,b,label\n1,2,3", "2 columns of values"),
        ("\x89PNG\r\n\x1a\n\0\0", "not text"),
    ],
)
def test_a_table_that_is_wrong_or_ambiguous_is_refused_with_the_place(text, message, tmp_path):
    with pytest.raises(InputError, match=rf"data\.csv: .*{message}"):
        read(saved(tmp_path, text), (1, 3))
