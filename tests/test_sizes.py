import pytest

from armsdk.errors import InputError
from armsdk.support.sizes import parse_size


@pytest.mark.parametrize(
    "text", [262144, "262144", "256KiB", "256K", "256 kb", " 0x40000", "0X4_0000", "0.25MiB"]
)
def test_a_size_may_be_written_in_many_ways(text):
    assert parse_size(text) == 262144


@pytest.mark.parametrize("text", ["", "-1", "K", "1.5", "256,000", "1e3", "12 bits", True])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="not a size"):
        parse_size(text)
