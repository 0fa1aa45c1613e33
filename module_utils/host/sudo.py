"""Asks sudo, or sudo-rs, whether it would run a command for a scheduled job: without a password or a terminal."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from . import programs
from .accounts import Account

COMMAND = ("sudo", "--non-interactive")

_SBIN = "/usr/sbin:/usr/bin:/sbin:/bin"
_PATIENCE = 30


class _Entry(NamedTuple):
    run_as: list[str]
    options: list[str]
    commands: list[str]


def obstacle(account: Account, command: Sequence[str]) -> str | None:
    """Returns why the account's jobs could not run the command as root, or None if they can."""
    # cron has no terminal, and `Defaults requiretty` only shows without one.
    run = partial(programs.run, timeout=_PATIENCE, start_new_session=True, **account.spawn_options(LC_ALL="C"))
    program = shutil.which(COMMAND[0]) or shutil.which(COMMAND[0], path=_SBIN)
    if not program:
        return "sudo is not installed"
    ask = [program, *COMMAND[1:], "--list"]
    allowed = run([*ask, *command])
    if allowed.status:
        return allowed.errors.strip().rpartition("\n")[2].rstrip(".") or "no rule allows it"
    # That answer is the same for a command that needs a password. The last entry that matches decides about that.
    listing = run([*ask, "--list"]).output
    matching = [each for each in _entries(listing) if _applies(each, command)]
    if not matching:
        return "`sudo -ll` does not show a rule for it"
    defaults = listing.partition("may run the following")[0].partition("Runas and Command-specific")[0]
    settings = [*re.findall(r"(?<![\w!])!?authenticate\b", defaults), *matching[-1].options]
    if [each for each in settings if each.endswith("authenticate")][-1:] != ["!authenticate"]:
        return f"the last rule that matches, the one for {', '.join(matching[-1].commands)}, asks for a password"
    return None


def checker() -> str | None:
    return shutil.which("visudo", path=_SBIN)


def complaint(visudo: str, rule: bytes) -> str | None:
    """Returns what visudo has against the rule. It gets a file, since that of sudo-rs 0.2.8 reads no standard input."""
    with tempfile.NamedTemporaryFile() as draft:
        draft.write(rule)
        draft.flush()
        checked = programs.run([visudo, "--check", f"--file={draft.name}"], _PATIENCE)
    return " ".join((checked.errors or checked.output or "no reason").split()) if checked.status else None


def _entries(listing: str) -> Iterator[_Entry]:
    for text in listing.split("RunAsUsers:")[1:]:
        head, _, commands = text.partition("Commands:")
        options = "".join(re.findall(r"Options:(.*)", head))
        yield _Entry(_words(head.partition("\n")[0]), _words(options), re.findall(r"^\t(.+)", commands, re.MULTILINE))


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _applies(entry: _Entry, command: Sequence[str]) -> bool:
    # A group or an alias may include root, and is taken to.
    as_root = [each for each in entry.run_as if re.fullmatch(r"!?(root|#0|[%+].*|[A-Z][A-Z\d_]*)", each)]
    return bool(as_root) and not as_root[-1].startswith("!") and any(_covers(each, command) for each in entry.commands)


def _covers(listed: str, command: Sequence[str]) -> bool:
    program, _, arguments = re.sub(r"^(sha\d+:\S+ +)+", "", listed.strip()).partition(" ")
    if program == "ALL":
        return True
    if program.startswith("/"):
        # /bin is usually a link to /usr/bin.
        program = os.path.join(os.path.realpath(os.path.dirname(program)), os.path.basename(program) or "*")
    path = os.path.join(os.path.realpath(os.path.dirname(command[0])), os.path.basename(command[0]))
    return _fits(path, program) and _fits(" ".join(command[1:]), arguments or "*")


def _fits(text: str, pattern: str) -> bool:
    if pattern.startswith("^"):
        with suppress(re.error):
            return bool(re.match(pattern, text))
        return True
    return fnmatchcase(text, pattern.replace("\\", "").replace("[^", "[!"))
