import numpy as np
import pytest
import torch
from torch import nn

from armsdk.errors import InputError
from armsdk.workflow.sources import load_model

HEAD = "import torch\nfrom torch import nn\n"
LINEAR = "model = nn.Linear(4, 2).eval()\n"
INPUTS = "inputs = (torch.ones(1, 4),)\n"


def load_text(folder, text, encoding="utf-8"):
    (folder / "model.py").write_bytes(text.encode(encoding))
    return load_model(folder / "model.py")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (HEAD + LINEAR + INPUTS, "utf-8-sig"),
        ((HEAD + LINEAR + INPUTS).replace("\n", "\r\n"), "utf-8"),
        (HEAD + LINEAR + "inputs = torch.ones(1, 4)\n", "utf-8"),
        (HEAD + LINEAR + "inputs = [torch.ones(1, 4).double().numpy()]\n", "utf-8"),
        (
            HEAD + LINEAR + INPUTS + "ModelUnderTest, ModelInputs = model, inputs\nmodel = 1\n",
            "utf-8",
        ),
        (HEAD + LINEAR + INPUTS + "if __name__ == '__main__':\n    raise SystemExit\n", "utf-8"),
    ],
)
def test_a_model_file_as_people_write_it_gives_the_same_outputs(text, encoding, tmp_path):
    torch.manual_seed(0)
    wanted = nn.Linear(4, 2)(torch.ones(1, 4)).detach().numpy()
    torch.manual_seed(1)
    model = load_text(tmp_path, text, encoding)
    assert np.array_equal(model.run_float([model.example])[0][0], wanted)
    assert model.notes == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + INPUTS, "does not define `model`"),
        (HEAD + LINEAR, "does not define `inputs`"),
        (HEAD + "model = nn.Linear(4, 2).state_dict()\n" + INPUTS, "state dict.*load_state_dict"),
        (HEAD + "model = nn.Linear\n" + INPUTS, "a class"),
        (HEAD + LINEAR + "inputs = (1, 2)\n", "tuple of tensors"),
        (HEAD + LINEAR + "inputs = (torch.ones(1, 5),)\n", r"does not run on .*float32\[1, 5\]"),
        (HEAD + LINEAR + INPUTS + "calibration = []\n", "no samples"),
        (HEAD + LINEAR + INPUTS + "passes = 3\n", "`passes` must be a list"),
        (HEAD + "import absent_package\n", r"(?s)absent_package.*model.py:3"),
        (HEAD + "raise SystemExit(0)\n", "SystemExit"),
        ("model = (\n", "SyntaxError"),
        (HEAD + "model = torch.ao.quantization.FakeQuantize()\n" + INPUTS, "convert_pt2e"),
        (
            HEAD + "class Branch(nn.Module):\n    def forward(self, x):\n"
            "        return x if x.sum() > 0 else -x\nmodel = Branch()\n" + INPUTS,
            r"(?s)does not export.*torch.where.*model.py:5",
        ),
    ],
)
def test_a_faulty_model_file_is_refused_with_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, text)


@pytest.mark.parametrize("form", ["module", "archive"])
def test_a_model_in_training_mode_runs_as_in_evaluation_mode(form, tmp_path):
    module = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    x = torch.arange(12.0).view(3, 4)
    if form == "archive":
        torch.export.save(torch.export.export(module, (x,)), tmp_path / "m.pt2")
        model = load_model((tmp_path / "m.pt2").rename(tmp_path / "é m.PT2"))
    else:
        model = load_model(module, (x,))
    assert module.training
    assert "training mode" in model.notes[0]
    assert np.array_equal(model.run_float([model.example])[0][0], module.eval()(x).detach())


def test_an_archive_that_is_no_exported_program_is_refused(tmp_path):
    torch.save(nn.Linear(4, 2).state_dict(), tmp_path / "m.pt2")
    with pytest.raises(InputError, match="state dict"):
        load_model(tmp_path / "m.pt2")
    (tmp_path / "m.pt2").write_bytes((tmp_path / "m.pt2").read_bytes()[:200])
    with pytest.raises(InputError, match="cut short"):
        load_model(tmp_path / "m.pt2")


def test_dynamic_shapes_are_refused():
    shapes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(nn.Linear(4, 2), (torch.ones(2, 4),), dynamic_shapes=shapes)
    with pytest.raises(InputError, match="dynamic shape"):
        load_model(program)


class Scaled(nn.Module):
    def forward(self, factor, x):
        return x * factor


def test_inputs_that_are_not_tensors_keep_their_exported_value():
    model = load_model(torch.export.export(Scaled(), (3, torch.ones(2))))
    assert len(model.input_specs) == 1
    assert model.run_float([model.example])[0][0].tolist() == [3, 3]


def test_the_fingerprint_follows_the_weights_and_the_graph():
    def fingerprint(weight, activation):
        layer = nn.Linear(1, 1, bias=False)
        nn.init.constant_(layer.weight, weight)
        return load_model(nn.Sequential(layer, activation), (torch.ones(1, 1),)).fingerprint()

    first = fingerprint(1, nn.LeakyReLU(0.1))
    assert first == fingerprint(1, nn.LeakyReLU(0.1))
    assert first != fingerprint(2, nn.LeakyReLU(0.1))
    assert first != fingerprint(1, nn.LeakyReLU(0.2))
