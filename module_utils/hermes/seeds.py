"""Tells the files that Hermes puts into a new home from those that someone has written."""

from __future__ import annotations

import hashlib
import importlib
import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..errors import StatedbError
from . import cron_jobs
from .store import Store

SOUL, CONFIG, SECRETS, SKILLS = "SOUL.md", "config.yaml", ".env", "skills"
BUNDLED = "skills/.bundled_manifest"

# Of the default SOUL.md of 0.19.0 and of 0.22, for a host on which Hermes cannot be asked.
_KNOWN = ("2765a846e1bb371d78d3b93b403dfb0f", "36c1f5a2e92cd1d018311eaf4c8f1e88")
_TEMPLATES = ("cli-config.yaml.example", ".env.example")
_BOOKKEEPING = {b"_config_version", b"onboarding"}


class Seeds:
    """Make it with one's own rights, which finding Hermes may take, and use it with the Hermes user's."""

    def __init__(self, store: Store) -> None:
        self.store, self._defaults, runtime = store, list(_KNOWN), store.main.runtime
        with suppress(StatedbError):
            self._defaults += runtime.call(ask) if runtime.is_hermes else []

    def is_seed(self, name: str, content: bytes) -> bool:
        """True for an empty file too."""
        if name == cron_jobs.JOBS and cron_jobs.listed(content) == []:
            return True
        if name == CONFIG and set(re.findall(rb"(?m)^[^\s#][^:\n]*", content.strip(b"{} \n"))) <= _BOOKKEEPING:
            return True
        if name == SECRETS and not re.search(rb"(?m)^[ \t]*[^\s#][^=\n]*=[ \t]*\S", content):
            return True
        if name in (SOUL, CONFIG, SECRETS) and _digest(content) in self._defaults:
            return True
        return name == BUNDLED or not content.strip()

    def is_bundled_skill(self, name: str) -> bool:
        """Whether this folder is a skill that comes with Hermes, and is still as Hermes has recorded it."""
        folder, digest = Path(self.store.folder, name), hashlib.md5(usedforsecurity=False)
        if not (name.startswith(f"{SKILLS}/") and self._bundled and (folder / "SKILL.md").is_file()):
            return False
        for path in filter(Path.is_file, sorted(folder.rglob("*"))):
            digest.update(os.fsencode(path.relative_to(folder)) + path.read_bytes())
        return digest.hexdigest() in self._bundled

    @cached_property
    def _bundled(self) -> set[str]:
        with suppress(OSError):
            lines = Path(self.store.folder, BUNDLED).read_text(errors="replace").splitlines()
            return {line.rpartition(":")[2].strip() for line in lines}
        return set()


def ask() -> list[str]:
    """Runs under Hermes' interpreter. The installer and the image copy the templates that lie beside its code."""
    module = importlib.import_module("hermes_cli.default_soul")
    templates = (Path(module.__file__ or "").parent.parent / name for name in _TEMPLATES)
    return [
        _digest(module.DEFAULT_SOUL_MD.encode()),
        *(_digest(each.read_bytes()) for each in templates if each.exists()),
    ]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content.strip()).hexdigest()[:32]
