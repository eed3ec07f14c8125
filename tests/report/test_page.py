from html.parser import HTMLParser
from pathlib import Path

import armsdk
from armsdk.report.page import stopped_run_page
from tests.helpers import TINY, read_json

HOSTILE_NAME = """
model = nn.Sequential()
model.add_module("<img src=x onerror='[/b]'>", nn.Conv2d(3, 4, 3))
model.eval()
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], {}, ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        for name, value in attrs:
            self.attributes.setdefault(name, []).append(value)

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_keeps_names_as_text(cli):
    Path("<b>&é.py").write_text(TINY.read_text() + HOSTILE_NAME)
    assert cli("deploy", "<b>&é.py", "--build-dir", "build", "--html", "report.html").status == 0
    page = Page("report.html")
    assert page.attributes["aria-label"] == [
        "Error by layer",
        "Cycles by layer",
        "Memory",
        "Error histogram",
        "Speed against SRAM",
    ]
    assert not {"img", "b", "script", "link"} & set(page.tags)
    assert not {"src", "href"} & set(page.attributes)
    assert all(text in page.text for text in ("PASS", "<b>&é.py", "<img src=x onerror='[/b]'>"))

    result = cli("analyze", "<b>&é.py", "--html", "layers.html", "--json", "layers.json")
    assert "<img src=x onerror='[/b]'>" in result.out
    assert Page("layers.html").tags.count("svg") == len(read_json("layers.json")["layers"]) == 2


def test_a_run_that_stops_leaves_no_older_verdict(cli):
    Path("report.html").write_bytes(stopped_run_page(armsdk.InputError("PASS")))
    assert cli("deploy", "absent.py", "--html", "report.html").status == 2
    assert "There is no model file" in Page("report.html").text
    assert "PASS" not in Page("report.html").text
