"""Lists the public names, one to a line. A change that adds some updates the stored list:

python -m tests.released.surface > tests/released/surface.txt
"""

import inspect

import msgspec

import armsdk
from armsdk.cli import armsdk as command_line


def _fields(path, info):
    if isinstance(info, msgspec.inspect.StructType | msgspec.inspect.DataclassType):
        for field in info.fields:
            yield f"{path}.{field.encode_name}"
            yield from _fields(f"{path}.{field.encode_name}", field.type)
    for part in getattr(info, "types", ()):
        yield from _fields(path, part)
    if hasattr(info, "item_type"):
        yield from _fields(path, info.item_type)


def _python():
    for name in armsdk.__all__:
        value = getattr(armsdk, name)
        yield name
        if inspect.isfunction(value):
            for position, parameter in enumerate(inspect.signature(value).parameters):
                yield f"{name} argument {position} {parameter}"
    yield from (f"Options.{name}" for name in armsdk.Options.__annotations__)
    yield from (f"Device.{name}" for name in vars(armsdk.Device) if not name.startswith("_"))
    yield from _fields("Report", msgspec.inspect.type_info(armsdk.Report))


def _commands():
    for name, command in command_line.commands.items():
        if command.hidden:  # Only armsdk's own CMake files call it.
            continue
        yield name
        for parameter in command.params:
            names = *parameter.opts, *parameter.secondary_opts
            for flag in (flag for flag in names if flag.startswith("-")):
                yield f"{name} {flag}"
                choices = getattr(parameter.type, "choices", ())
                yield from (f"{name} {flag} {choice}" for choice in choices)


def public_names():
    return {f"python {name}" for name in _python()} | {f"command {name}" for name in _commands()}


if __name__ == "__main__":
    print(*sorted(public_names()), sep="\n")
