"""How this run was started, so that a printed command reaches the same host in the same way."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleError
from ansible.parsing.splitter import parse_kv

from ...module_utils.wording import extra_variable
from . import commands, misread, variables
from .variables import COMMON, PREFIX, WATCHDOG, Values

# For each ansible-playbook option, by its name in CLIARGS: its flag, and the setting that gives its default.
_FLAGS = {
    "remote_user": ("-u", "DEFAULT_REMOTE_USER"),
    "private_key_file": ("--private-key", "DEFAULT_PRIVATE_KEY_FILE"),
    "connection": ("-c", "DEFAULT_TRANSPORT"),
    "timeout": ("-T", "DEFAULT_TIMEOUT"),
    "ssh_common_args": ("--ssh-common-args", ""),
    "ssh_extra_args": ("--ssh-extra-args", ""),
    "sftp_extra_args": ("--sftp-extra-args", ""),
    "scp_extra_args": ("--scp-extra-args", ""),
    "ask_pass": ("-k", "DEFAULT_ASK_PASS"),
    "connection_password_file": ("--connection-password-file", "CONNECTION_PASSWORD_FILE"),
    "become": ("-b", "DEFAULT_BECOME"),
    "become_method": ("--become-method", "DEFAULT_BECOME_METHOD"),
    "become_user": ("--become-user", "DEFAULT_BECOME_USER"),
    "become_ask_pass": ("-K", "DEFAULT_BECOME_ASK_PASS"),
    "become_password_file": ("--become-password-file", "BECOME_PASSWORD_FILE"),
    "vault_ids": ("--vault-id", ""),
    "ask_vault_pass": ("-J", "DEFAULT_ASK_VAULT_PASS"),
    "vault_password_files": ("--vault-password-file", ""),
}
# Connection variables that are safe to print. Any other variable that is not ours may be a secret.
_CONNECTION = {
    f"ansible_{name}"
    for name in (
        *("host", "port", "user", "connection", "python_interpreter", "pipelining", "host_key_checking"),
        *("ssh_private_key_file", "private_key_file", "ssh_args", "ssh_common_args", "ssh_extra_args"),
        *("become", "become_user", "become_method", "become_exe", "become_flags"),
    )
}
_SECRETS = ("alerts", "heartbeat_url", "proxy_url", "offsite", "offsite_maintenance")
# These variables define the operation, so the command to repeat it has them wherever they were set.
_REQUEST = (
    "move_from",
    "move_to",
    "merge",
    "restore_from",
    "restore_upload",
    "sessions",
    "erase_unknown",
    "files",
    "import_unsaved",
    "go_back",
    "upgrade_again",
)
# These variables apply to one operation only, and must not appear in the command for another.
_DECISIONS = (*_REQUEST, "confirm", "accept_loss", "end_foreign_holders", "extra_sources")
_NEVER = (
    "hosts",
    "operation",
    "playbook_command",
    "watchdogs",
    "test_alert",
    "tolerate",
    "snapshot_label",
    "snapshot_unpin",
    "snapshot_accept",
    "rebuild_from",
    "find",
    "find_deleted",
)
_SHELL_COMMANDS = ("stop_command", "start_command")


class Invocation:
    def __init__(self, role: str, values: Values, task_vars: Mapping[str, Any], templar: Any, loader: Any) -> None:
        self._role, self._values, self._vars, self._templar, self._loader = role, values, task_vars, templar, loader
        misread.refuse(_extra_vars(), task_vars, templar, loader, role)
        self._own_beginning = str(values["playbook_command"] or "").strip()

    def beginning(self) -> str:
        """Returns the start of a command for any of our playbooks."""
        names = [name for name in self._carried if name not in _DECISIONS]
        if self._role == WATCHDOG:
            # The command is stored on the host and sent in alerts, so it has only the variables that find the store.
            finding = {name.removeprefix(PREFIX) for name in variables.options(COMMON)} - set(_SHELL_COMMANDS)
            names = [] if self._own_beginning else [name for name in names if name in finding]
        start = [self._own_beginning] if self._own_beginning else list(self._ansible_playbook())
        return " ".join([*start, *self._extra_variables(names)])

    def beginning_again(self) -> str:
        """Returns the start of the command that repeats this operation."""
        requested = [name for name in _REQUEST if self._values.get(name)]
        names = dict.fromkeys([*requested, *(name for name in self._carried if name in _DECISIONS)])
        return " ".join([self.beginning(), *self._extra_variables(list(names))])

    def left_out(self) -> list[str]:
        """Returns the variables set with -e that printed commands omit, because they may be secret."""
        shown = _CONNECTION | (variables.every_option().keys() - {PREFIX + name for name in _SECRETS})
        return [] if self._own_beginning else [name for name in self._typed if name not in shown]

    def _ansible_playbook(self) -> Iterator[str]:
        yield "ansible-playbook"
        for source in self._vars.get("ansible_inventory_sources") or ():
            yield f"-i {shlex.quote(source)}"
        yield from _flags()
        yield from (f"-e {shlex.quote(each)}" for each in _extra_vars() if each.startswith("@"))
        yield from (extra_variable(name, self._value(name)) for name in self._typed if name in _CONNECTION)
        host = self._vars["inventory_hostname"]
        if "statedb_hosts" in self._vars or host not in self._vars["groups"].get("hermes", ()):
            yield extra_variable("statedb_hosts", host)

    def _extra_variables(self, names: list[str]) -> list[str]:
        return [extra_variable(PREFIX + name, self._value(PREFIX + name)) for name in names]

    def _value(self, name: str) -> Any:
        return self._templar.template(self._vars[name])

    @cached_property
    def _carried(self) -> list[str]:
        """Returns our variables that were set with -e or in the play, which another run would not inherit."""
        names = [name for name in variables.every_option() if name in self._typed or self._is_the_plays(name)]
        # Only an upgrade reads its commands, and only those that it needs.
        names = [name for name in names if name not in commands.NAMES or self._values.get(name.removeprefix(PREFIX))]
        return [short for name in names if (short := name.removeprefix(PREFIX)) not in (*_SECRETS, *_NEVER)]

    def _is_the_plays(self, name: str) -> bool:
        value = self._values.get(name.removeprefix(PREFIX))
        # statedb_report_dir has no constant default to compare with, and a command works without it.
        if value in (None, [], variables.every_option()[name].get("default")) or name == "statedb_report_dir":
            return False
        of_the_host = self._vars["hostvars"][self._vars["inventory_hostname"]]
        try:
            return name not in of_the_host or bool(self._templar.template(of_the_host[name]) != self._value(name))
        except AnsibleError:
            return name not in commands.NAMES  # whose braces may be the shell's

    @cached_property
    def _typed(self) -> list[str]:
        """The names that -e has set, other than from a file."""
        given = (each for each in _extra_vars() if not each.startswith("@"))
        parsed = (self._loader.load(each) if each.startswith(("{", "[")) else parse_kv(each) for each in given)
        return list(dict.fromkeys(str(name) for each in parsed for name in each if name != "_raw_params"))


def _flags() -> Iterator[str]:
    """Yields the flags that this run was given, with their values."""
    for name, (flag, setting) in _FLAGS.items():
        value = context.CLIARGS.get(name)
        if value and value != getattr(constants, setting, None):
            yield from _flag(flag, value)


def _extra_vars() -> list[str]:
    return [each for each in context.CLIARGS.get("extra_vars") or () if each]


def _flag(flag: str, value: Any) -> Iterator[str]:
    if value is True:
        yield flag
        return
    for each in value if isinstance(value, (list, tuple)) else [value]:
        # Use --flag=value, since after a space a value that begins with a dash would be taken for a flag.
        yield f"{flag}{'=' if flag.startswith('--') else ' '}{shlex.quote(str(each))}"
