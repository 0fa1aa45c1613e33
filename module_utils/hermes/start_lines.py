"""Recognises the lines of a crontab or a boot script that start a home's Hermes, as `@reboot hermes gateway run`
does. They are never quoted, since such a line often holds a secret."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..host import container_units, crontabs
from ..host.accounts import Account
from ..host.containers import Container
from . import homes

_BOOT_FILES = ("/etc/rc.local", "/etc/supervisor/conf.d/*", "/etc/supervisord.d/*", "/etc/sv/*/run")
_HERMES = r"""(?<![\w.-])(?:hermes|hermes_cli\.main)["']?\s+(?:-\S+\s+(?:[\w-]+\s+)?){0,3}"""
_SERVICE = r"""(?:gateway\s+(?:run|start|restart)\b|(?:gateway|dashboard|serve)(?=\s*(?:$|--|\d?>|[&;|)"'])))"""
_STARTS = re.compile(_HERMES + _SERVICE, re.MULTILINE)
_HOME = re.compile(r"""\bHERMES_HOME\s*=\s*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s;&,"']+))""")
_SETTING = re.compile(r"\s*\w+\s*=")


class Starts(NamedTuple):
    """What is known of the ways to start one home."""

    home: str
    account: Account
    commands: Sequence[str]
    containers: Sequence[Container]

    def in_table(self, lines: Sequence[str], *, is_the_users: bool) -> list[int]:
        """Returns their indexes."""
        found, settings = [], ""
        for at, line in enumerate(lines):
            if _SETTING.match(line):
                settings = line if _HOME.search(line) else settings
            elif crontabs.is_anothers_job(line) and self._is_in(line, settings, is_the_users=is_the_users):
                found.append(at)
        return found

    def in_the_systems_files(self) -> list[str]:
        """Returns where they are, in words."""
        found = [
            f"line {at + 1} of {path}"
            for path, lines in crontabs.of_the_system().items()
            for at in self.in_table(lines, is_the_users=False)
        ]
        paths = (path for pattern in _BOOT_FILES for path in sorted(glob.glob(pattern)))
        return found + [path for path in paths if self._is_in(crontabs.text_of(path), "", is_the_users=False)]

    def _is_in(self, job: str, settings: str, *, is_the_users: bool) -> bool:
        if is_the_users:
            with self.account.acting():
                scripts = crontabs.scripts_in(job, self.account)
        else:
            scripts = crontabs.scripts_in(job, self.account)
        text = re.sub(r"(?m)^\s*#.*", "", "\n".join((job, *scripts)))
        if self._starts_a_container(text):
            return True
        is_the_command = any(each in text for each in self.commands)
        if not (is_the_command or _STARTS.search(text)):
            return False
        if named := _HOME.findall(text) or _HOME.findall(settings):
            return any(self._may_be_the_home("".join(each)) for each in named)
        names_the_user = is_the_users or re.search(rf"(?<![\w-]){re.escape(self.account.name)}(?![\w-])", text)
        return is_the_command or bool(names_the_user and self._may_be_the_home("~/.hermes"))

    def _may_be_the_home(self, written: str) -> bool:
        path = self.account.expand(re.sub(r"^\$(HOME\b|\{HOME\})", "~", written))
        return "$" in path or homes.split_profile(os.path.realpath(path))[0] == self.home

    def _starts_a_container(self, text: str) -> bool:
        folder = self.account.home
        for part in re.split(r"[;&|\n]", text):
            words = [word.strip("\"'") for word in part.split()]
            if "cd" in words[:-1]:
                folder = os.path.join(folder, self.account.expand(words[words.index("cd") + 1]))
            if any(container_units.starts(words, folder, each) for each in self.containers):
                return True
        return False
