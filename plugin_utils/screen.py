"""Lines for the operator. Ansible's own `debug` would print them as JSON, where no command can be copied."""

from __future__ import annotations

from collections.abc import Iterable

from ansible import constants
from ansible.utils.display import Display

from ..module_utils.text import printable


def say(host: str, lines: Iterable[str], *, is_logged: bool = True) -> None:
    show((f"  {line}" if number else f"{host}: {line}" for number, line in enumerate(lines)), is_logged=is_logged)


def show(lines: Iterable[str], *, is_logged: bool = True) -> None:
    """Prints the lines at once, in one piece. They go to stderr if a program reads stdout."""
    text = "\n".join(map(printable, lines))
    if text:
        is_for_a_program = constants.DEFAULT_STDOUT_CALLBACK.endswith(("json", "jsonl"))
        Display().display(text, stderr=is_for_a_program, screen_only=not is_logged)
