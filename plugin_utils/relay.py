"""The workstation's side of a module call. It prints progress and explains a failed start, which a module cannot."""

from __future__ import annotations

import re
import shlex
import time
from contextlib import suppress
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase

from ..module_utils import cli
from ..module_utils.catalog.offsite.refusals import Refusal
from ..module_utils.errors import StatedbError, explain
from . import deferral, screen
from .offsite_keys import Access

ModuleResult = dict[str, Any]  # of any module: it is only passed on

_FOLLOW = "hermes_ops.statedb.statedb_follow"
# These modules only wait for work that runs independently of them.
_WATCHERS = ("statedb_follow", "statedb_incident_info")
# The seconds that successive calls wait for long work. The last value is repeated.
_WAITS = (10, 10, 10, 30)
_RECONNECTS = 3
# Any Python can run this, also one that Ansible cannot use.
_ASK_PYTHON = "import sys; print('version %d %d' % sys.version_info[:2]); import sqlite3; print('has sqlite3')"
_CANNOT_BE_RUN = (126, 127)

_ADDED_A_KEY = "{} had only the inventory's password, and has been given a key of its own."
_WOULD_ADD_A_KEY = (
    "{} has only the inventory's password, which no host is given. A run without --check first gives it a key of its "
    "own, and so does hermes_ops.statedb.catalog on a host that has a home."
)
_NO_KEY_ADDED = (
    "If release 0.2.0 made this host's repository, the workstation must give it a key of its own, and could not: {} "
    "docs/how-to/change-the-backup-password.md shows how to do that by hand."
)


class Relay(ActionBase):  # type: ignore[misc]
    """Runs the task's module, with the task's options, user and `no_log`."""

    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> ModuleResult:
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        self.facts: dict[str, str] = {}  # the interpreter that Ansible has found, so that it need not look again
        if self._interpreter() == "auto":
            # Any Python will do, so Ansible's warning that another may be found next time does not apply.
            self.variables = self.variables.copy()
            self.variables["ansible_python_interpreter"] = "auto_silent"
        try:
            result = self._with_the_hosts_password(dict(self._task.args))
        except AnsibleConnectionFailure:
            raise
        except AnsibleError as error:
            # For example, sudo lacks a password. Return it as a result, so that the role's report can tell of it.
            result = {"failed": True, "msg": error.message, "module_stderr": error.message}
        if deferral.is_wanted(self.variables):
            # A role does its work as it did its discovery, and no variable tells it of -b or the play's `become`.
            result = {**deferral.applied(result), "became": self._connection.become is not None}
        return {**result, "ansible_facts": self.facts} if self.facts else result

    def _with_the_hosts_password(self, arguments: dict[str, Any]) -> ModuleResult:
        if not arguments.get("offsite") or self._task.delegate_to in constants.LOCALHOST:
            return _without_refusals(self.relay(arguments))
        try:
            access = Access(arguments)
            access.own_name = access.own_name or self._low_level_execute_command("uname -n")["stdout"].split()[-1]
            result = self.relay({**arguments, "offsite": access.for_the_host()})
        except StatedbError as error:
            return {"failed": True, "msg": str(error), "code": error.code}
        if sum(self._mend(access, each) for each in result.get("refused_keys", ())):
            result = {**self.relay({**arguments, "offsite": access.for_the_host()}), "changed": True}
        return _without_refusals(result)

    def _mend(self, access: Access, refusal: Refusal) -> bool:
        """Returns whether the repository has a key for the host now."""
        is_dry = bool(self._task.check_mode)
        try:
            there = access.mend(refusal, dry_run=is_dry)
            said = there and (_WOULD_ADD_A_KEY if is_dry else _ADDED_A_KEY).format(there)
        except (StatedbError, OSError, ValueError) as error:
            there, said = None, _NO_KEY_ADDED.format(explain(error))
        screen.say(self.variables["inventory_hostname"], [said] if said else [])
        return bool(there) and not is_dry

    def relay(self, arguments: dict[str, Any]) -> ModuleResult:
        if boolean(arguments.get("show_progress", False), strict=False) and not self._task.async_val:
            return self._with_progress(arguments)
        return self.call(arguments)

    def call(self, arguments: dict[str, Any], module: str | None = None) -> ModuleResult:
        in_background = bool(self._task.async_val)
        result = dict(self._execute_module(module, arguments, task_vars=self.variables, wrap_async=in_background))
        # This is how paramiko reports a connection that drops in the middle of a command.
        if result.get("failed") and result.get("rc") == -1:
            raise AnsibleConnectionFailure("The connection closed before the module had answered.")
        self.facts.update(result.get("ansible_facts", {}))
        # A result with a code or incidents comes from the engine, so its message is kept.
        if result.get("failed") and not result.get("code") and "incidents" not in result:
            result["msg"] = self._unfit_python() or _what_was_said(result)
        return result

    def cleanup(self, force: bool = False) -> None:
        # If the host is unreachable, the call that found that out has already reported it.
        with suppress(AnsibleConnectionFailure):
            super().cleanup(force)

    def _with_progress(self, arguments: dict[str, Any]) -> ModuleResult:
        began, waits = time.monotonic(), iter(_WAITS)
        if self._task.action.endswith(_WATCHERS):
            result = self._persist({**arguments, "seconds": next(waits)}, None)
        else:
            result = self.call({**arguments, "answer_after": next(waits)})
        while "progress" in result:
            minutes, seconds = divmod(int(time.monotonic() - began), 60)
            screen.say(self.variables["inventory_hostname"], [f"{minutes}:{seconds:02} {result['progress']}"])
            again, module = ({"errand": result["errand"]}, _FOLLOW) if "errand" in result else (arguments, None)
            result = self._persist({**again, "seconds": next(waits, _WAITS[-1])}, module)
        return result

    def _persist(self, arguments: dict[str, Any], module: str | None) -> ModuleResult:
        """Calls the module, and reconnects if the connection drops: the work continues on the host meanwhile."""
        for _ in range(_RECONNECTS):
            with suppress(AnsibleConnectionFailure):
                return self.call(arguments, module)
            # Unlike ssh, paramiko would keep using the dead connection.
            with suppress(AnsibleError, OSError, EOFError):
                self._connection.close()
            time.sleep(2)
        try:
            return self.call(arguments, module)
        except AnsibleConnectionFailure as error:
            # Report a failure, because Ansible runs no `rescue` for a host that is unreachable.
            return {"failed": True, "connection_lost": True, "msg": f"The connection was lost. {error.message.strip()}"}

    def _interpreter(self) -> Any:
        return constants.config.get_config_value("INTERPRETER_PYTHON", variables=self._of_the_target())

    def _of_the_target(self) -> dict[str, Any]:
        """The variables of the host that the module runs on."""
        delegated: dict[str, dict[str, Any]] = self.variables.get("ansible_delegated_vars", {})
        return delegated.get(self._task.delegate_to, self.variables)

    def _unfit_python(self) -> str | None:
        """Returns why the host's Python is unusable. Asks Python itself, since Ansible's errors vary by release."""
        python = str(self._templar.template(self._interpreter()))
        if python.startswith("auto"):
            known = {**self._of_the_target().get("ansible_facts", {}), **self.facts}
            python = known.get("discovered_interpreter_python") or "/usr/bin/python3"
        try:
            answer = self._low_level_execute_command(f"{python} -c {shlex.quote(_ASK_PYTHON)}", sudoable=False)
        except AnsibleConnectionFailure:
            return None  # the original failure must still be reported
        version = re.search(r"version (\d+) (\d+)", answer["stdout"])
        if version:
            return cli.unfit(python, (int(version[1]), int(version[2])), "has sqlite3" in answer["stdout"])
        return f"{python} is missing, or cannot be run. {cli.USE_ANOTHER}" if answer["rc"] in _CANNOT_BE_RUN else None


def _without_refusals(result: ModuleResult) -> ModuleResult:
    return {name: value for name, value in result.items() if name != "refused_keys"}


def _what_was_said(result: ModuleResult) -> str:
    """Builds the error message. A crashed module leaves no `msg`; if it never started, sudo or Python printed why."""
    event = getattr(result.get("exception"), "event", None)
    message = str(result.get("msg") or f"The module failed on the host: {event.msg if event else 'no reason given'}.")
    said = " ".join(str(result.get("module_stderr") or result.get("module_stdout") or "").split())
    return f"{message.rstrip('.')}. The host said: {said[-300:]}" if said else message
