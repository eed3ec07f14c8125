"""Each option is declared once, and all else that names it agrees."""

import re

import numpy as np
import pytest

import armsdk
from armsdk.workflow.request import OPTIONS, make_request
from tests.helpers import ROOT, TINY


def test_the_typed_keywords_are_the_declared_ones():
    assert armsdk.Options.__annotations__.keys() == OPTIONS.keys()


def test_each_cmake_keyword_is_an_option():
    text = (ROOT / "cmake" / "modules" / "model.cmake").read_text()
    keywords = " ".join(re.findall(r"set\((?:settings|switches) ([^)]*)\)", text)).lower().split()
    assert len(keywords) > 15
    assert {word.removeprefix("no_") for word in keywords} <= OPTIONS.keys()


def test_text_and_numpy_numbers_mean_the_same_as_python_values():
    text = {"tune": "false", "min_sqnr": "30", "max_steps": "2", "module_precision": "a=a16w8"}
    typed = {"tune": False, "min_sqnr": np.float32(30), "max_steps": 2}
    typed["module_precision"] = {"a": "a16w8"}
    first, second = (make_request(TINY, options) for options in (text, typed))
    assert (first.lowering, first.limits, first.max_steps) == (second.lowering, second.limits, 2)
    assert (first.lowering.tune, first.limits.min_sqnr) == (False, 30)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int9"}, "Did you mean 'int8'"),
        ({"module_precision": {"a": "auto"}}, "Unknown precision 'auto'"),
        ({"module_precision": "head"}, "MODULE=PRECISION"),
        ({"min_sqnr": float("nan")}, "--min-sqnr cannot be nan"),
        ({"max_steps": -1}, "--max-steps cannot be -1"),
        ({"allow": "loss,all"}, "Unknown value of --allow 'all'"),
        ({"passes": [3]}, "--passes cannot be"),
        ({"tunes": True}, "Did you mean 'tune'"),
    ],
)
def test_a_wrong_value_is_named(options, message):
    with pytest.raises(armsdk.InputError, match=message):
        make_request(TINY, options)


def test_the_help_starts_with_the_everyday_options(cli):
    headings = re.findall(r"^(\w.*):\n  (-\S+)", cli("deploy", "--help").out, re.MULTILINE)
    assert headings[0] == ("Everyday options", "--board")
    assert 4 <= len(headings) <= 7
