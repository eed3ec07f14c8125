"""`armsdk build --cmsis`."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.helpers import TINY


@pytest.fixture
def layer(cli):
    assert cli("build", TINY, "--cmsis", "--build-dir", "out").status == 0
    return yaml.safe_load(Path("out/model.clayer.yml").read_text())


def test_the_layer_builds_with_what_it_states_and_without_an_assembler_directive(layer):
    (group,) = layer["layer"]["groups"]
    (flags,) = (entry["C"] for entry in group["misc"] if "GCC" in entry["for-compiler"])
    Path("out/main.c").write_text('#include "model.h"\nint main(void) { return model_run(); }\n')
    command = ["arm-none-eabi-gcc", "-mcpu=cortex-m55", "-mfloat-abi=hard", "-Wall", "-Werror"]
    command += [f"-I{path}" for path in layer["layer"]["add-path"] + group["add-path"]]
    command += [*flags, "main.c", *(entry["file"] for entry in group["files"])]
    subprocess.run([*command, "--specs=nosys.specs", "-lm"], cwd="out", check=True)
    assert not any(
        "asm" in path.read_text().split('= {\n"')[0] for path in Path("out/model").iterdir()
    )


@pytest.mark.slow
def test_the_layer_fits_the_published_schema(layer):
    if not (folder := os.environ.get("CMSIS_TOOLBOX_SCHEMAS")):
        pytest.skip("CMSIS_TOOLBOX_SCHEMAS must name the folder `etc` of a CMSIS-Toolbox")
    from jsonschema import Draft7Validator
    from referencing import Registry, Resource

    own, common = (
        json.loads(Path(folder, f"{name}.schema.json").read_bytes())
        for name in ("clayer", "common")
    )
    registry = Resource.from_contents(common) @ Registry()
    Draft7Validator(own, registry=registry).validate(layer)
