import torch

from testkit.models import Elementwise
from tests.lower.quantize.helpers import (
    SideBySide,
    deploy,
    every_board_and_precision,
)

FORMS = {
    "rank_1": (torch.abs, (33,)),
    "rank_2": (torch.absolute, (3, 17)),
    "rank_3": (lambda x: x.clone().abs_(), (2, 5, 7)),
    "rank_4": (abs, (2, 3, 5, 7)),
    "rank_5": (torch.abs, (2, 2, 3, 4, 5)),
}


@every_board_and_precision
def test_abs_is_right_for_any_rank_and_code(board, precision, tmp_path):
    torch.manual_seed(0)
    model = SideBySide({name: Elementwise(function) for name, (function, _) in FORMS.items()})
    shapes = [shape for _, shape in FORMS.values()]
    calibration = [tuple(torch.rand(shape) * 8 - 4 for shape in shapes) for _ in range(8)]
    lowest, zeros = (tuple(torch.full(shape, fill) for shape in shapes) for fill in (-99.0, 0.0))

    deployed = deploy(
        model,
        calibration,
        [zeros, lowest, calibration[0]],
        tmp_path,
        board=board,
        precision=precision,
    )

    assert deployed.errors_in_steps().max() <= 0.51
    assert not any(output.any() for output in deployed.report.device_outputs[0])


def test_minus_32768_saturates(tmp_path):
    """The host never quantizes to this code, but a layer before abs can saturate to it."""
    model = Elementwise(lambda x: (x[:8] - x[8:]).abs())
    calibration = [(torch.linspace(0, 1, 16),), (torch.linspace(1, 0, 16),)]
    far_apart = (torch.tensor([-1.0, 1.0]).repeat_interleave(8),)
    for board in ("corstone-300", "corstone-320"):
        deployed = deploy(model, calibration, [far_apart], tmp_path, board=board, precision="a16w8")
        highest = 32767 * deployed.program.outputs[0].quantization.scale
        assert deployed.report.device_outputs[0][0].min() >= highest * 0.999
