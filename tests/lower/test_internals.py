"""How armsdk stands on ExecuTorch: by few private names, and without changing it for others."""

import ast
import gc
import re
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pytest
from executorch.backends.arm.quantizer.quantization_annotator import _fixed_input_qspec_ops
from executorch.exir.pass_base import _ExportPassBase
from packaging.version import Version
from torch import nn

from armsdk.lower.graph import internals, retrace
from tests.helpers import ROOT
from tests.lower.helpers import IMAGE, lower_and_run, normal_samples

PRIVATE = re.compile(r"_[A-Za-z]\w*")
DEFINED = re.compile(r"(?:def |class |self\.|^ {0,4})(_[A-Za-z]\w*)(?=\(|:| =)", re.MULTILINE)
# ExecuTorch repeats these names of PyTorch's in its own classes.
OF_PYTORCH = {"_schema", "_op", "_ops", "_codegen", "_graph_module", "_C", "_to_copy"}


def is_foreign(module):
    return module.partition(".")[0] in internals.REVIEWED_RELEASES


def foreign_modules():
    return [module for name, module in list(sys.modules.items()) if is_foreign(name)]


@cache
def foreign_private_names():
    files = {vars(module).get("__file__") or "" for module in foreign_modules()}
    sources = (Path(file).read_text("utf-8") for file in files if file.endswith(".py"))
    return {name for source in sources for name in DEFINED.findall(source)} - OF_PYTORCH


def is_assigned_on_self(attribute):
    return isinstance(attribute.ctx, ast.Store) and ast.unparse(attribute.value) == "self"


def private_uses(source):
    """Imports, and attributes or keywords that the file does not define itself."""
    nodes, own = list(ast.walk(ast.parse(source))), set(DEFINED.findall(source))
    own |= {x.attr for x in nodes if isinstance(x, ast.Attribute) and is_assigned_on_self(x)}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = f"{getattr(node, 'module', None) or ''}.{alias.name}".lstrip(".")
                if is_foreign(path):
                    yield from filter(PRIVATE.fullmatch, path.split("."))
        name = getattr(node, "attr", None) or (isinstance(node, ast.keyword) and node.arg)
        if name and name in foreign_private_names() - own:
            yield name


@pytest.mark.parametrize("package", internals.REVIEWED_RELEASES)
def test_the_installed_release_is_the_one_whose_private_names_were_reviewed(package):
    assert Version(version(package)).public == internals.REVIEWED_RELEASES[package]


def test_the_pin_is_the_reviewed_release():
    pin = f'"executorch=={internals.REVIEWED_RELEASES["executorch"]}"'
    assert pin in (ROOT / "pyproject.toml").read_text()


def test_no_other_file_uses_a_private_name():
    sources = {path: path.read_text("utf-8") for path in (ROOT / "sdk").rglob("*.py")}
    uses = {
        (str(path.relative_to(ROOT)), name)
        for path, source in sources.items()
        if path.name != "internals.py" and re.search("executorch|torchao|internals", source)
        for name in private_uses(source)
    }
    assert not uses


@pytest.mark.parametrize(
    "line",
    [
        "from executorch.backends.arm import _passes",
        "from executorch.exir.dialects._ops import ops",
        "import torchao.quantization.pt2e._affine_quantization",
        "spec._to_list()",
        "EdgeCompileConfig(_check_ir_validity=False)",
    ],
)
def test_every_kind_of_private_use_is_seen(line):
    assert list(private_uses(line))


def classes(root):
    yield root
    for subclass in root.__subclasses__():
        yield from classes(subclass)


def test_no_other_file_overrides_a_private_method():
    roots = (_ExportPassBase, internals.ArmPartitioner, internals.PassManager, nn.Module)
    for ours in (cls for root in roots for cls in classes(root)):
        if ours.__module__.startswith("armsdk") and ours.__module__ != internals.__name__:
            methods = {name for name, value in vars(ours).items() if callable(value)}
            inherited = {name for base in ours.__mro__[1:] for name in vars(base)}
            assert not list(filter(PRIVATE.fullmatch, methods & inherited)), ours


def what_others_see():
    passes = [cls for cls in classes(_ExportPassBase) if is_foreign(cls.__module__)]
    return gc.isenabled(), repr(_fixed_input_qspec_ops), [dict(vars(cls)) for cls in passes]


def test_executorch_and_the_collector_are_as_found_during_and_after_lowering(monkeypatch, tmp_path):
    def spy(self, *arguments):
        during[type(self).__name__] = during.get(type(self).__name__) or what_others_see()
        return call_submodule(self, *arguments)

    before, during, call_submodule = what_others_see(), {}, retrace._FastPass.call_submodule
    monkeypatch.setattr(retrace._FastPass, "call_submodule", spy)
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Softmax(1))
    lower_and_run(model, normal_samples(IMAGE), tmp_path)
    assert {"DecomposeSoftmaxPass", "RewriteConvPass"} <= during.keys()
    assert all(seen == before for seen in (*during.values(), what_others_see()))
