"""What the two front ends call the operations and options. They return None for what they do not have."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Union

from .text import printable

Value = Union[str, int, bool]
Options = Mapping[str, Value]

COLLECTION = "hermes_ops.statedb"
AGAIN = "again"
# Each playbook, and the arguments of the command that does the same to one store.
OPERATIONS: dict[str, str | None] = {
    "recover": "heal",
    "health": "probe",
    "restore": "restore --in-place",
    **{name: name for name in ("snapshot", "drill", "catalog", "rollback", "reset")},
    **dict.fromkeys(("backup", "maintenance", "rebuild", "watchdogs")),
}
_RENAMED = {"restore_from": "--at", "snapshot_dir": "--dest", "snapshot_accept": "--accept"}
_LISTS = ("services", "sessions", "extra_sources")  # a flag takes one value, and is repeated
_SWITCHES = ("merge", "end_foreign_holders", "import_unsaved", "snapshot_accept")
_VALUES = ("hermes_python", "work_dir", "accept_loss", "confirm", "stop_command", "start_command")
_OF_COMMAND = (*_RENAMED, *_LISTS, *_SWITCHES, *_VALUES)
_OF_RESTORE = ("restore_from", "sessions", "merge", "confirm")
_IN_PLACE = ("recover", "restore", "rollback", "reset")
# The settings of the jobs, and their keys in config.json.
_KEYS = {
    **{name: name for name in ("offsite", "offsite_keep", "offsite_exclude", "heartbeat_url", "heal_every")},
    **{name: name for name in ("snapshot_max_size", "watch_deadline", "job_deadline")},
    "alerts": "channels",
    "restic_path": "offsite.restic_path",
    "ca_file": "route.ca_file",
    "proxy_url": "route.proxy",
}


class ForPlaybooks(NamedTuple):
    again: str = f"ansible-playbook {COLLECTION}.recover"

    def option(self, name: str) -> str:
        return "-K" if name == "ask_become_pass" else f"statedb_{name}"

    def arguments(self, options: Options) -> str:
        return " ".join(extra_variable(self.option(name), value) for name, value in options.items())

    def operation(self, name: str, options: Options) -> str:
        if name == AGAIN:
            return f"{self.again} {self.arguments(options)}".strip()
        return f"{COLLECTION}.{name} with {self.arguments(options)}" if options else f"{COLLECTION}.{name}"


class ForCommand(NamedTuple):
    program: Sequence[str] = ("statedb",)
    store: Sequence[str] = ()  # its path, and the option that names its interpreter
    again: Sequence[str] = ()
    flags: Sequence[str] = ()  # those of the command that is running
    config: str | None = None  # the config.json of the jobs
    copies: Sequence[str] = ()  # the option that says where the snapshots are, which a probe does not take
    in_place: Sequence[str] = ()  # the options for the commands that stop Hermes

    def option(self, name: str) -> str | None:
        if name in _OF_COMMAND:
            return flag_of(name) + self._whose(name)
        return f'"{_KEYS[name]}" in {self.config}' if self.config and name in _KEYS else None

    def arguments(self, options: Options) -> str | None:
        words = _as_flags(options)
        return None if words is None else shlex.join(words) + max(map(self._whose, options), default="")

    def operation(self, name: str, options: Options) -> str | None:
        if name == "backup" and self.config:
            return f"`{shlex.join([*self.program, 'run', 'offsite', '--config', self.config])}`"
        command, flags = OPERATIONS.get(name), _as_flags(options)
        if name == AGAIN and self.again and flags is not None:
            return shlex.join([*self.again, *flags])
        if not command or flags is None:
            return None
        carried = [*(() if name == "health" else self.copies), *(self.in_place if name in _IN_PLACE else ())]
        return f"`{shlex.join([*self.program, *command.split(), *(self.store or ['PATH']), *carried, *flags])}`"

    def _whose(self, name: str) -> str:
        """Names the command that has an option, unless that is the one that is running."""
        return "" if flag_of(name) in self.flags else f" of `statedb {'restore' if name in _OF_RESTORE else 'heal'}`"


def flag_of(name: str) -> str:
    return _RENAMED.get(name) or "--" + (name.removesuffix("s") if name in _LISTS else name).replace("_", "-")


def _as_flags(options: Options) -> list[str] | None:
    words = []
    for name, value in options.items():
        if name not in _OF_COMMAND:
            return None
        text = json.dumps(value) if isinstance(value, bool) else str(value)
        if name in _SWITCHES:
            words += [flag_of(name)] if value else []
        else:
            # Standing alone, a value that begins with a dash would be read as a flag.
            words += [f"{flag_of(name)}={text}"] if text.startswith("-") else [flag_of(name), text]
    return words


Wording = Union[ForPlaybooks, ForCommand]


def playbook(beginning: str, name: str, host: str) -> str:
    return f"{beginning} {COLLECTION}.{name} --limit {shlex.quote(host)}"


def extra_variable(name: str, value: object) -> str:
    """Ansible would cut `name=value` at a space. The value may come from a host, so a template in it is marked."""
    if isinstance(value, (bool, int, float)):
        return f"-e {name}={json.dumps(value)}"
    if isinstance(value, str) and re.fullmatch(r"[\w./:@+,-]+", value):
        return f"-e {shlex.quote(f'{name}={value}')}"
    text = printable(json.dumps(value, ensure_ascii=False, default=str))
    tag = "!unsafe " if re.search(r"\{[{%#]", text) else ""
    return f"-e {shlex.quote(f'{{{name}: {tag}{text}}}')}"
