"""Render a template. Every value is escaped, so that a user's text stays text."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from susan import __version__
from susan.io.atomic import write_text
from susan.reports.pictures import colour

_TEMPLATES = Environment(loader=PackageLoader("susan.reports"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.globals |= {"version": __version__, "colour": colour}
_TEMPLATES.filters["indented_json"] = lambda value: json.dumps(value, indent=2)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def write_page(path: Path, template: str, **values: Any) -> Path:
    write_text(path, render(template, **values))
    return path
