"""What the two front ends call the operations and options. They return None for what they do not have."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Union

from .text import printable

Value = Union[str, int, bool, list[str]]
Options = Mapping[str, Value]

COLLECTION = "hermes_ops.statedb"
AGAIN = "again"
# Each playbook, and the arguments of the command that does the same to one store.
OPERATIONS: dict[str, str | None] = {
    "recover": "heal",
    "health": "probe",
    "restore": "restore --in-place",
    **{name: name for name in ("snapshot", "drill", "catalog", "rollback", "reset", "upgrade", "erase")},
    "watchdogs": "protect",
    **dict.fromkeys(("backup", "maintenance", "rebuild", "move")),
}
_RENAMED = {"restore_from": "--at", "snapshot_dir": "--dest", "snapshot_accept": "--accept"}
_RENAMED.update(upgrade_command="--command", upgrade_timeout="--timeout")
_LISTS = ("services", "sessions", "extra_sources", "files")  # a flag takes one value, and is repeated
_SWITCHES = (
    *("go_back", "upgrade_again", "erase_unknown", "merge", "end_foreign_holders", "import_unsaved", "snapshot_accept"),
)
_VALUES = ("hermes_python", "work_dir", "accept_loss", "confirm", "stop_command", "start_command")
_OF_UPGRADE = ("upgrade_command", "downgrade_command", "upgrade_timeout", "go_back", "upgrade_again")
_OF_COMMAND = (*_RENAMED, *_OF_UPGRADE, *_LISTS, *_SWITCHES, *_VALUES)
_OF_ONE_COMMAND = {"archive_after": "archive", "erase_unknown": "erase"}
_OF_RESTORE = ("restore_from", "sessions", "files", "merge", "confirm")
_STOP_HERMES = ("upgrade", "erase", "recover", "restore", "rollback", "reset", "watchdogs")  # the last, when they heal
# The settings of the jobs that a message of another command can name.
_OF_PROTECT = (
    *("alerts", "heartbeat_url", "proxy_url", "ca_file", "metrics_dir", "scheduler", "watchdog_dir", "jobs_python"),
    *("offsite", "offsite_keep", "offsite_exclude", "offsite_every", "offsite_home_every", "restic_path"),
    *("heal", "heal_every", "snapshot_max_size", "watch_deadline", "job_deadline", "health_ignore", "acknowledge"),
)
_OF_ANSIBLE = {"ask_become_pass": "-K", "jobs_python": "ansible_python_interpreter"}


class ForPlaybooks(NamedTuple):
    again: str = f"ansible-playbook {COLLECTION}.recover"

    def option(self, name: str) -> str:
        return _OF_ANSIBLE.get(name, f"statedb_{name}")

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
        flag = "--" + name.replace("_", "-").replace("alerts", "alert")
        if flag in self.flags:
            return flag
        if name in _OF_COMMAND:
            return flag_of(name) + self._whose(name)
        return f"{flag} of `statedb protect`" if name in _OF_PROTECT else None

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
        carried = [
            *(() if name in ("health", "watchdogs") else self.copies),
            *(self.in_place if name in _STOP_HERMES else ()),
        ]
        return f"`{shlex.join([*self.program, *command.split(), *(self.store or ['PATH']), *carried, *flags])}`"

    def _whose(self, name: str) -> str:
        """Names the command that has an option, unless that is the one that is running."""
        command = "restore" if name in _OF_RESTORE else "upgrade" if name in _OF_UPGRADE else "heal"
        command = _OF_ONE_COMMAND.get(name, command)
        return "" if flag_of(name) in self.flags else f" of `statedb {command}`"


def flag_of(name: str) -> str:
    return _RENAMED.get(name) or "--" + (name.removesuffix("s") if name in _LISTS else name).replace("_", "-")


def _as_flags(options: Options) -> list[str] | None:
    words = []
    for name, value in options.items():
        if name in ("hermes_home", "profiles"):
            continue  # the path of the store says that
        if name not in _OF_COMMAND:
            return None
        text = json.dumps(value) if isinstance(value, bool) else str(value)
        if name in _SWITCHES:
            words += [flag_of(name)] if value else []
        else:
            # Standing alone, a value that begins with a dash would be read as a flag.
            for each in value if isinstance(value, list) else [text]:
                words += [f"{flag_of(name)}={each}"] if each.startswith("-") else [flag_of(name), each]
    return words


Wording = Union[ForPlaybooks, ForCommand]


def playbook(beginning: str, name: str, host: str) -> str:
    return f"{beginning} {COLLECTION}.{name} --limit {shlex.quote(host)}"


def extra_variable(name: str, value: object) -> str:
    """Ansible would cut `name=value` at a space. The value may come from a host, so a template in it is marked."""
    if isinstance(value, list) and len(value) == 1 and re.fullmatch(r"[\w./:@+-]+", str(value[0])):
        value = value[0]
    if isinstance(value, (bool, int, float)):
        return f"-e {name}={json.dumps(value)}"
    if isinstance(value, str) and re.fullmatch(r"[\w./:@+,-]+", value):
        return f"-e {shlex.quote(f'{name}={value}')}"
    text = printable(json.dumps(value, ensure_ascii=False, default=str))
    tag = "!unsafe " if re.search(r"\{[{%#]", text) else ""
    return f"-e {shlex.quote(f'{{{name}: {tag}{text}}}')}"
