"""The report as one self-contained HTML page. Jinja escapes every name."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from armsdk.errors import ArmsdkError
from armsdk.report import profile, text
from armsdk.report.model import Analysis, Report, stop_reason
from armsdk.support.sizes import format_size


def report_page(report: Report) -> bytes:
    return _render(title=text.headline(report), report=report, analysis=report.analysis)


def analysis_page(model: str, analysis: Analysis) -> bytes:
    return _render(title=f"Layers of {model}", analysis=analysis)


def stopped_run_page(error: ArmsdkError | None) -> bytes:
    return _render(title="No verdict", problem=stop_reason(error))


def _render(**values: Any) -> bytes:
    environment = Environment(
        loader=PackageLoader("armsdk.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"text": text, "profile": profile, "format_size": format_size}
    page = environment.get_template("page.html")
    absent = {"report": None, "analysis": None, "problem": None}
    return page.render(absent | values).encode(errors="replace")
