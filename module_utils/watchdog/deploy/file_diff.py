"""Renders a file's content before and after a deployment for --diff, without secrets."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterator

from ...text import printable
from ..config import PARTS, Config

Shown = Callable[[bytes, bytes], tuple[str, str]]

# Fields that a record keeps out of its repr are secret, and so is any field that this release does not know.
_OPEN = {each.name for record in (Config, *PARTS.values()) for each in dataclasses.fields(record) if each.repr} | {
    "format"
}
_OPEN_IN_A_CHANNEL = ("type", "name")


def as_text(before: bytes, after: bytes) -> tuple[str, str]:
    def text(content: bytes) -> str:
        return "".join(f"{printable(line)}\n" for line in content.decode(errors="replace").splitlines())

    return text(before), text(after)


def as_config(before: bytes, after: bytes) -> tuple[str, str]:
    """Render one line for each setting. For a secret, show only whether it changed."""
    old, new = ({name: (value, is_open) for name, value, is_open in _settings(each)} for each in (before, after))

    def text(settings: dict[str, tuple[object, bool]]) -> Iterator[str]:
        for name, (value, is_open) in sorted(settings.items()):
            hidden = "(hidden)" if name not in old or old[name][0] == value else "(hidden, and changed)"
            yield printable(f"{name}: {json.dumps(value) if is_open or not value else hidden}") + "\n"

    return "".join(text(old)), "".join(text(new))


def _settings(content: bytes) -> Iterator[tuple[str, object, bool]]:
    """Yields each setting's name and value, and whether the value may be shown."""
    try:
        settings = json.loads(content or b"{}")
        for name, value in settings.items():
            if name != "channels":
                yield name, value, name in _OPEN
        for number, channel in enumerate(settings.get("channels", ()), 1):
            for name, value in channel.items():
                yield f"channel {number}, {name}", value, name in _OPEN_IN_A_CHANNEL
    except (ValueError, AttributeError, TypeError):
        yield "what cannot be read", content, False
