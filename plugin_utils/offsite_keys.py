"""Keeps the inventory's password on the workstation. A host gets one that opens only its own repositories."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..module_utils.backups.offsite import repository
from ..module_utils.catalog.offsite.place import Place
from ..module_utils.catalog.offsite.refusals import Refusal
from ..module_utils.errors import StatedbError
from ..module_utils.host import accounts
from ..module_utils.host.restic import Restic, ResticSettings
from ..module_utils.host.restic_errors import WrongPassword
from ..module_utils.host.restic_settings import HOST
from ..module_utils.rebuild.origin import LostHost

_FILE_OF_A_REPOSITORY = re.compile(r"config|keys/[0-9a-f]{64}")


class Access:
    """The option `offsite` of one module call."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        given = arguments["offsite"]
        try:
            given = json.loads(given) if isinstance(given, str) else given
        except ValueError:
            given = None
        settings = ResticSettings.parse(given)
        # A module that is not told the name uses the machine's own, so its password must be for that.
        self.own_name: str | None = given.get("host")
        self._given, self._typed, self._rebuild_from = dict(given), settings, arguments.get("rebuild_from")
        self._key_files: dict[str, str] = {}

    @cached_property
    def _settings(self) -> ResticSettings:
        assert self.own_name
        return self._typed.of_host(LostHost.parse(self._rebuild_from, self.own_name).host)

    def for_the_host(self) -> str:
        own = self._settings
        secrets = {"password": own.password, "old_password": own.old_password, "key_files": self._key_files}
        return json.dumps({**self._given, **secrets, "host": self.own_name, "opens": HOST})

    def mend(self, refusal: Refusal, *, dry_run: bool) -> str | None:
        """Gives a repository that has only the inventory's password a key of its own. Returns its address if so."""
        there = Place(replace(self._settings, restic_path=None), accounts.current(), refusal["user"])
        with tempfile.TemporaryDirectory() as folder:
            if there.settings.is_folder:
                _imitate(there, refusal["files"], Path(folder))
            try:
                there.restic.run("cat", "config", "--no-lock")
                if not repository.is_behind(there):
                    return None
                if not dry_run:
                    repository.add_key(there)
            except WrongPassword:
                return None
            for path in Path(folder).glob("keys/*"):
                if f"keys/{path.name}" not in refusal["files"]:
                    self._key_files[there.name] = path.read_text(encoding="utf-8")
        return str(there)


def _imitate(there: Place, files: Mapping[str, str], folder: Path) -> None:
    """To add a key, restic needs no more of a repository than its config and its keys."""
    if "config" not in files or not all(map(_FILE_OF_A_REPOSITORY.fullmatch, files)):
        raise StatedbError("The host could not read its keys.", code="offsite_denied")
    for name in ("keys", "locks"):
        (folder / name).mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(bytes.fromhex(content))
    there.restic = Restic(replace(there.settings, repository=str(folder)), accounts.current())
