import numpy as np
import pytest
import soundfile

from armsdk.data.samples import Intake
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from tests.data.helpers import lengths, read, stacked

# Values that 8 bits hold exactly.
WAVE = np.random.default_rng(0).integers(-128, 128, 40) / 128


def save(path, frames=WAVE, rate=16000, **options):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, frames, rate, **{"format": "WAV", **options})
    return path


@pytest.mark.parametrize("width", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize(("channels", "form"), [(1, "WAV"), (2, "WAV"), (6, "WAVEX")])
def test_any_width_and_channel_count_equals_a_clean_file(width, channels, form, tmp_path):
    save(tmp_path / "A.WAV", np.tile(WAVE[:, None], channels), subtype=width, format=form)
    data = read(tmp_path, (1, 1, 40))
    assert np.array_equal(stacked(data).ravel(), WAVE)
    assert "16000 Hz" in data.notes[0]
    assert ("mono" in data.notes[0]) == (channels > 1)


def test_channels_go_where_the_model_has_them(tmp_path):
    stereo = np.stack([WAVE, WAVE[::-1]], axis=1)
    path = save(tmp_path / "a.wav", stereo)
    assert np.array_equal(stacked(read(path, (1, 2, 40)))[0, 0], stereo.T)
    assert np.array_equal(stacked(read(path, (1, 40, 2)))[0, 0], stereo)
    assert np.array_equal(stacked(read(path, (1, 40)))[0, 0], stereo.mean(axis=1))


def test_an_integer_input_gets_pcm(tmp_path):
    data = read(save(tmp_path / "a.wav"), (1, 40), dtype=np.int16)
    assert np.array_equal(stacked(data).ravel(), WAVE * 32768)


def test_preprocess_makes_features_from_the_waveform(tmp_path):
    data = read(
        save(tmp_path / "a.wav"), (1, 1, 10, 4), preprocess=lambda x: x.view(1, 10, 4).abs()
    )
    assert np.array_equal(stacked(data).ravel(), np.abs(WAVE))


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 40), {"sample_rate": 8000}, "16000 Hz, not the model's 8000"),
        ((1, 20), {}, "length is 40 samples.*takes 20"),
        ((1, 50), {}, "length is 40 samples.*--fit-length"),
        ((1, 16), {"has_state": True}, "steps of 16"),
        ((1, 2, 40), {}, "takes 2 channels"),
        ((1, 1, 49, 10), {}, "not a waveform.*`preprocess`"),
    ],
)
def test_nothing_is_fixed_silently(shape, options, message, tmp_path):
    save(tmp_path / "a.wav")
    with pytest.raises(InputError, match=rf"a\.wav: .*{message}"):
        read(tmp_path, shape, **options)


def test_all_sound_of_a_model_has_one_rate(tmp_path):
    intake = Intake([TensorSpec((1, 40), np.dtype(np.float32))])
    calibration = intake.read(save(tmp_path / "a.wav"), "calibration")
    other = save(tmp_path / "b.wav", rate=8000)
    for data, like in ((tmp_path, None), (other, calibration)):
        with pytest.raises(InputError, match=r"b\.wav: .*8000 Hz.*a\.wav is 16000"):
            intake.read(data, "inputs", like)


def test_lengths_are_fitted_on_request_and_reported(tmp_path):
    save(tmp_path / "long.wav")
    save(tmp_path / "short.wav", WAVE[:10])
    data = read(tmp_path, (1, 20), fit_length=True)
    assert stacked(data)[:, 0].tolist() == [[*WAVE[:20]], [*WAVE[:10], *[0] * 10]]
    assert "1 padded with silence; 1 cut to 20" in data.notes[0]


def test_each_file_is_a_recording_whose_label_is_for_its_last_step(tmp_path):
    save(tmp_path / "no" / "a.wav")
    save(tmp_path / "yes" / "a.wav", WAVE[:20])
    data = read(tmp_path, (1, 10), has_state=True)
    assert lengths(data) == [4, 2]
    assert stacked(data).ravel().tolist() == [*WAVE, *WAVE[:20]]
    assert data.labels.indices(2)[0].tolist() == [-1, -1, -1, 0, -1, 1]


def test_a_cut_file_is_named_even_where_any_length_would_do(tmp_path):
    path = save(tmp_path / "a.wav")
    whole = path.read_bytes()
    for length in range(0, len(whole) - 1, 3):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.wav: .*cut short"):
            read(path, (1, 40), fit_length=True)


def test_a_file_that_was_written_to_a_pipe_is_whole(tmp_path):
    path = save(tmp_path / "a.wav")
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + b"\xff" * 4 + whole[8:40] + b"\xff" * 4 + whole[44:])
    assert np.array_equal(stacked(read(path, (1, 40))).ravel(), WAVE)
