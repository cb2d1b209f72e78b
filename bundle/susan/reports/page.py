"""Render a template. Every value is escaped, so that a user's text stays text."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from susan import __version__
from susan.io.owned import write_owned
from susan.reports.pictures import colour
from susan.reports.scene import outline_colour


def render(template: str, **values: Any) -> str:
    """Return the text of a file in `templates`, filled with the values."""
    return _TEMPLATES.get_template(template).render(values)


def write_page(path: Path, template: str, **values: Any) -> Path:
    """Write a filled template to `path`, and return that path."""
    return write_owned(path.parent, path.name, render(template, **values).encode(errors="backslashreplace"))


def case_link(case_name: str) -> str:
    """Return the fragment that opens a case in a batch's report."""
    return "#case=" + quote(case_name, errors="backslashreplace")


def _inline(name: str) -> Markup:
    """Return one of our own scripts or style sheets as it is, so that a page needs no file beside it."""
    return Markup(files("susan.reports").joinpath(name).read_text("utf-8"))


_TEMPLATES = Environment(loader=PackageLoader("susan.reports"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.globals |= {
    "version": __version__,
    "colour": colour,
    "outline_colour": outline_colour,
    "case_link": case_link,
    "inline": _inline,
}
_TEMPLATES.filters["indented_json"] = lambda value: json.dumps(value, indent=2)
