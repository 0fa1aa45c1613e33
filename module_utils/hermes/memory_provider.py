"""Asks Hermes' memory provider which files it keeps outside the home."""

from __future__ import annotations

import importlib
import os
import signal

from ..errors import StatedbError, Unreadable
from . import config_file
from .store import Store

_PATIENCE = 60


def paths_of(home: Store, folder: str) -> list[str] | None:
    """Returns them for the profile in `folder`, with ~ for the user's home. Returns None if Hermes cannot tell."""
    with home.account.acting():
        if not _may_have_one(folder):
            return []
    try:
        return home.runtime.in_home(folder).call(ask) if home.runtime.is_hermes else None
    except StatedbError:
        return None


def ask() -> list[str] | None:
    """Runs under Hermes' interpreter. Hermes' usual loaders would write to the home, and fetch secrets."""
    signal.alarm(_PATIENCE)  # a provider that hangs ends this process, and not the backup
    os.environ["HERMES_DISABLE_LAZY_INSTALLS"] = "1"
    secrets = os.path.join(os.environ["HERMES_HOME"], ".env")
    if os.path.isfile(secrets):
        importlib.import_module("dotenv").load_dotenv(secrets, override=True, encoding="latin-1")
    config = importlib.import_module("hermes_cli.config")
    settings = config.load_config() if _is_managed() else config.read_raw_config()
    name = (settings.get("memory") or {}).get("provider")
    if not name:
        return []
    provider = importlib.import_module("plugins.memory").load_memory_provider(os.path.expandvars(name))
    if provider is None:
        return None
    paths = [os.path.abspath(os.path.expanduser(each)) for each in provider.backup_paths() or ()]
    return [_from_the_users_home(each) for each in paths]


def _from_the_users_home(path: str) -> str:
    for top in (os.path.expanduser("~"), os.path.realpath(os.path.expanduser("~"))):
        if top != "/" and path.startswith(os.path.join(top, "")):
            return f"~/{os.path.relpath(path, top)}"
    return path


def _may_have_one(folder: str) -> bool:
    """Saves the start of an interpreter for a profile whose settings cannot name one."""
    try:
        settings = config_file.text(folder)
    except (OSError, Unreadable):
        return True
    return (b"memory" in settings and b"provider" in settings) or _is_managed()


def _is_managed() -> bool:
    return os.path.exists(os.path.join(config_file.managed(), "config.yaml"))
