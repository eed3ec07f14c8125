import numpy as np
import pytest
import torch

from armsdk.errors import InputError
from armsdk.program.bundled import is_bundle, read_bundle
from tests.program.exports import VIEWS_INPUTS, Views, bundle, export, views_export

pytestmark = pytest.mark.xdist_group("reader")


def test_a_bundle_gives_its_program_and_test_vectors():
    samples = [VIEWS_INPUTS, (VIEWS_INPUTS[0] * 3, torch.tensor([1, 1]))]
    cases = [(sample, [out.detach() for out in Views()(*sample)]) for sample in samples]
    data = bundle(views_export(), cases)
    assert is_bundle(data)
    assert not is_bundle(views_export().buffer)

    read = read_bundle(data)
    assert read.pte == views_export().buffer
    for ours, theirs in zip(zip(read.inputs, read.expected, strict=True), cases, strict=True):
        for array, tensor in zip([*ours[0], *ours[1]], [*theirs[0], *theirs[1]], strict=True):
            np.testing.assert_array_equal(array, tensor.numpy(), strict=True)


def test_a_channels_last_test_vector_keeps_its_values():
    image = torch.arange(24.0).view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    read = read_bundle(bundle(export(torch.nn.ReLU(), (image,)), [((image,), (image,))]))
    np.testing.assert_array_equal(read.inputs[0][0], image.numpy())


def test_a_pte_is_not_a_bundle():
    with pytest.raises(InputError, match=r"not a \.bpte"):
        read_bundle(views_export().buffer)
