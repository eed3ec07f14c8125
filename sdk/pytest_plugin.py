"""The `armsdk_deploy` fixture. pytest loads this file in every run, so it imports little."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from armsdk.errors import ArmsdkError, MissingToolError

if TYPE_CHECKING:
    from armsdk.report.model import Report
    from armsdk.workflow.device.device import Device
    from armsdk.workflow.device.pool import DevicePool

_SERIAL_LOGS = pytest.StashKey[list[Path]]()
_LOG_LINES_SHOWN = 60
_IN_XDIST_WORKER = "PYTEST_XDIST_WORKER"
_BOARD_WAIT_SECONDS = 3600  # Every other worker may get the board first.


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("armsdk", "deploying models with armsdk")
    group.addoption(
        "--armsdk-board",
        action="append",
        metavar="BOARD",
        help="a board's name or TOML file; repeat it to run each test on each",
    )
    group.addoption("--armsdk-runner", help="sim, fvp, gdb, pyocd, mps or attach")
    group.addoption("--armsdk-port", metavar="URL", help="the board's UART, as any pyserial URL")
    group.addoption(
        "--armsdk-option",
        action="append",
        default=[],
        metavar="NAME=TEXT",
        help="an option for every deployment, such as min_sqnr=30 or drive=/media/MPS3; repeatable",
    )
    group.addoption(
        "--armsdk-require-board",
        action="store_true",
        help="fail, and do not skip, when the board or its tools are missing",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    boards = metafunc.config.getoption("armsdk_board")
    marks = metafunc.definition.iter_markers("parametrize")
    names_its_own = any("armsdk_board" in mark.args[0] for mark in marks if mark.args)
    if boards and "armsdk_board" in metafunc.fixturenames and not names_its_own:
        metafunc.parametrize("armsdk_board", boards, scope="session")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    for log in item.stash.get(_SERIAL_LOGS, []) if report.failed else ():
        if log.is_file():
            tail = log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
            report.sections.append(("armsdk serial log", "\n".join([str(log), *tail])))
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """A test that accepts a ruined output passes, so say so here."""
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    losses = [
        f"{report.nodeid}: {value}"
        for report in reports
        for name, value in getattr(report, "user_properties", ())
        if name == "armsdk.lost_signal"
    ]
    if losses:
        terminalreporter.section("armsdk: lost signal", yellow=True)
        terminalreporter.line("\n".join(losses))


@pytest.fixture(scope="session")
def armsdk_board() -> str | None:
    """The board that this test runs on; None stands for the default."""
    return None


@pytest.fixture(scope="session")
def _armsdk_pool() -> Iterator[DevicePool]:
    from armsdk.workflow.device.pool import DevicePool

    pool = DevicePool()
    yield pool
    pool.close()


@pytest.fixture
def armsdk_deploy(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    armsdk_board: str | None,
    _armsdk_pool: DevicePool,
) -> Iterator[Callable[..., Device]]:
    """`armsdk_deploy(model, inputs, **options)` gives a device that has passed on `inputs`."""
    from armsdk.report.text import describe_failure
    from armsdk.workflow import steps
    from armsdk.workflow.request import make_request

    logs = request.node.stash.setdefault(_SERIAL_LOGS, [])

    def deploy(model: Any, inputs: Any = None, **options: Any) -> Device:
        __tracebackhide__ = True
        chosen = {**_target_options(request.config), "board": armsdk_board, **options}
        if "build_dir" not in chosen:
            chosen["build_dir"] = tmp_path_factory.mktemp("armsdk")
        try:
            deployment = make_request(model, {**chosen, "inputs": inputs})
            with pytest.MonkeyPatch.context() as patch:
                # With pytest's handlers on it, torch records each step of every export.
                patch.setattr(logging.getLogger("torch.__trace"), "handlers", [])
                device = steps.deploy(deployment, _armsdk_pool, on_log=logs.append)
        except ArmsdkError as error:
            _skip_if_missing(error, request.config)
            raise error.with_traceback(None) from None
        report = device.report
        request.node.user_properties.extend(_properties(report))
        if report.verdict == "fail":
            raise AssertionError(describe_failure(report.reasons, report.blame, report.outputs))
        return device

    yield deploy
    _armsdk_pool.stop_oldest()
    if _IN_XDIST_WORKER in os.environ:  # Other workers may be waiting for the board.
        _armsdk_pool.release_hardware()


def _target_options(config: pytest.Config) -> dict[str, Any]:
    from armsdk.workflow.request import OPTIONS

    options = {"runner": config.getoption("armsdk_runner"), "port": config.getoption("armsdk_port")}
    if options["port"] and _IN_XDIST_WORKER in os.environ:
        options["board_wait"] = _BOARD_WAIT_SECONDS
    for pair in config.getoption("armsdk_option"):
        name, _, text = pair.partition("=")
        name = name.replace("-", "_")
        repeats = name in OPTIONS and OPTIONS[name].option.repeats
        options[name] = [*options.get(name, ()), text] if repeats else text
    return options


def _skip_if_missing(error: ArmsdkError, config: pytest.Config) -> None:
    from armsdk.deploy import UnavailableError

    missing = isinstance(error, MissingToolError | UnavailableError)
    if missing and not config.getoption("armsdk_require_board"):
        pytest.skip(f"{error} (--armsdk-require-board makes this a failure.)")


def _properties(report: Report) -> list[tuple[str, object]]:
    """What goes into the JUnit report."""
    names = "model board npu runner verdict npu_cycles_estimate npu_cycles_measured"
    names += " cpu_instructions ram_bytes sram_bytes code_bytes build_hash"
    values = {name: getattr(report, name) for name in names.split()}
    values["lost_signal"] = " ".join(report.lost_signal) or None
    for output in report.outputs:
        values[f"{output.name}.max_steps"] = output.max_steps
        values[f"{output.name}.sqnr_db"] = output.sqnr_db
    return [(f"armsdk.{name}", value) for name, value in values.items() if value is not None]
