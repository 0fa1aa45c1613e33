"""The statedb command and the Ansible modules: arguments in, results out.

Every Ansible module imports this before the rest of the engine, so it must load on a Python too old for the rest.
"""

from __future__ import annotations

import importlib.util
import sys

OLDEST_PYTHON = (3, 9)
USE_ANOTHER = "Install Python 3.9 or later with its sqlite3 module, and name it in ansible_python_interpreter."
_RUN_UNDER_ANOTHER = "Run statedb with Python 3.9 or later that has its sqlite3 module."


def unfit(python: str, version: tuple[int, ...], has_sqlite: bool, advice: str = USE_ANOTHER) -> str | None:
    """Returns why the engine cannot run on an interpreter, or None if it can."""
    if version < OLDEST_PYTHON:
        return f"{python} is Python {version[0]}.{version[1]}, which is too old. {advice}"
    return None if has_sqlite else f"{python} has no sqlite3 module. {advice}"


def _prepare() -> None:
    advice = USE_ANOTHER if "ansible.module_utils.basic" in sys.modules else _RUN_UNDER_ANOTHER
    reason = unfit(sys.executable, sys.version_info[:2], bool(importlib.util.find_spec("_sqlite3")), advice)
    if reason:
        raise ImportError(reason)
    from ..process import engine_source

    engine_source.compile_once()


_prepare()
