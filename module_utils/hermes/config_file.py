"""Reads a profile's config.yaml without Hermes' own loaders, which write to the home."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re

from ..errors import Unreadable
from ..sqlitefile.pages import open_regular

CONFIG = "config.yaml"

_LARGEST = 4 << 20
_PARSERS = ("hermes_yaml", "yaml")  # what a later release brings, and an earlier one


def managed() -> str:
    """Returns the folder of an administrator's settings, which are laid over the profile's own."""
    return os.environ.get("HERMES_MANAGED_DIR") or "/etc/hermes"


def text(folder: str) -> bytes:
    try:
        with open(open_regular(os.path.join(folder, CONFIG)), "rb") as file:
            found = file.read(_LARGEST + 1)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    if len(found) > _LARGEST:
        raise Unreadable(f"{os.path.join(folder, CONFIG)} is too large.")
    return found


def migration_mark(content: bytes) -> list[bytes]:
    """Hermes leaves out each migration of its settings up to this number."""
    return re.findall(rb"""["']?_config_version["']?\s*:\s*(\d+)""", content)


def setting(folder: str, section: str, key: str) -> object:
    """Runs under Hermes' interpreter, whose parser it uses. Returns None if the setting is not made."""
    for place in (managed(), folder):
        source = text(place)
        if key.encode() not in source:
            continue
        try:
            parser = importlib.import_module(next(filter(importlib.util.find_spec, _PARSERS)))
            settings = parser.safe_load(source.decode("utf-8-sig"))
        except Exception:  # each parser has its own errors, and they quote the file, which can hold secrets
            raise Unreadable(f"{os.path.join(place, CONFIG)} cannot be read as YAML.") from None
        part = settings.get(section) if isinstance(settings, dict) else None
        if isinstance(part, dict) and part.get(key) is not None:
            return part[key]
    return None
