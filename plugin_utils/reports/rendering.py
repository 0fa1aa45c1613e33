"""Renders the report templates, and formats and escapes the values in them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ...module_utils.text import printable

_TEMPLATES = Path(__file__).with_name("templates")
# An underscore inside a word is not Markdown syntax, so it is not escaped.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&#~!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


class Code(str):
    """A command or a path: shown as it is, to be copied."""


def render(name: str, facts: Mapping[str, object]) -> str:
    is_html = name.endswith(".html")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=is_html,
        finalize=_as_html if is_html else _as_markdown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["verbatim"] = lambda text: Markup(printable(text))
    return environment.get_template(f"{name}.j2").render(facts)


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M:%S}"


def number(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def _as_html(value: Any) -> Any:
    if isinstance(value, Code):
        return Markup("<code>{}</code>").format(printable(value))
    return value if isinstance(value, Markup) else printable(str(value))


def _as_markdown(value: Any) -> str:
    return value if isinstance(value, Markup) else _MARKDOWN.sub(r"\\\g<0>", printable(str(value)))
