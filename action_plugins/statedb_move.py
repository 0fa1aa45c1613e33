"""The workstation's half of statedb_move: it passes the home from one host to the other, and keeps none of it."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils import passage, screen
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.relay import ModuleResult, Relay

# For each way: the option that names the sender, its first and later steps, and the receiver's step.
_WAYS = {
    "copy": ("move_from", "begin", "send", "receive"),
    "copy_back": ("move_to", "begin_back", "send_back", "take_back"),
}
_WITH_SECRETS = {*_WAYS, *(step for _, *steps in _WAYS.values() for step in steps), "read_jobs", "protect"}
# The hosts' clocks may differ, so each says how long ago something was, and this one notes when that was.
_MOMENTS = {"quiet_for": "quiet_at", "starting_for": "started_at"}
_TRIES, _BETWEEN_LINES = 3, 10


class ActionModule(Relay):
    _supports_async = False

    def relay(self, arguments: dict[str, Any]) -> ModuleResult:
        step = str(arguments.get("step"))
        try:
            if step in _WAYS and not self._task.check_mode:
                return self._copy(arguments, *_WAYS[step])
            if step in _WITH_SECRETS or step.startswith("plan_"):
                self._require_no_trace(is_secret=step in _WITH_SECRETS)
        except StatedbError as error:
            return {"failed": True, "msg": str(error), "code": error.code, "cut_off": isinstance(error, passage.CutOff)}
        result = {"changed": True} if step in _WAYS else super().relay(arguments)
        return {**result, **{at: time.monotonic() - result[ago] for ago, at in _MOMENTS.items() if ago in result}}

    def _require_no_trace(self, *, is_secret: bool) -> None:
        if constants.DEFAULT_DEBUG or (is_secret and not self._task.no_log):
            cause = "Ansible would log the home's files. Run this without ANSIBLE_DEBUG, and give the task no_log."
            raise StatedbError(cause, code="bad_usage")
        if not self._connection.is_pipelining_enabled():
            raise StatedbError(
                "Without pipelining, Ansible would write the home's secrets to files on the workstation. Use the "
                "connection ssh, become with sudo, and leave out ANSIBLE_KEEP_REMOTE_FILES.",
                code="bad_usage",
            )

    def _copy(self, arguments: dict[str, Any], sender: str, first: str, later: str, receive: str) -> ModuleResult:
        sends = self.variables["inventory_hostname"] == arguments[sender]
        with passage.opened(constants.DEFAULT_LOCAL_TMP, listens=sends) as other:
            self._require_no_trace(is_secret=True)
            if sends:
                # What was sent back before may have been used and removed since.
                standing = arguments["other"] if sender == "move_from" else {"piece": ""}
                return self._send(other, {**arguments, "step": first, "other": standing}, later)
            return self._receive(other, {**arguments, "step": receive, "other": None})

    def _send(self, other: passage.Passage, arguments: dict[str, Any], later: str) -> ModuleResult:
        said_at = time.monotonic()
        while True:
            sent = self._ask(arguments)
            other.send({"piece": sent["piece"], "is_last": sent["standing"]["is_whole"]})
            arguments = {**arguments, "step": later, "other": other.read()}
            if sent["standing"]["is_whole"]:
                return {"changed": False}
            if "progress_text" in sent and time.monotonic() - said_at > _BETWEEN_LINES:
                screen.say(self.variables["inventory_hostname"], [sent["progress_text"]])
                said_at = time.monotonic()

    def _receive(self, other: passage.Passage, arguments: dict[str, Any]) -> ModuleResult:
        while True:
            message = other.read()
            taken = self._ask({**arguments, "piece": message["piece"]})
            other.send(taken["standing"])
            if message["is_last"]:
                return {"changed": True, "standing": taken["standing"]}

    def _ask(self, arguments: dict[str, Any]) -> ModuleResult:
        """A piece can be asked for and applied twice, so a connection that drops costs nothing."""
        for _ in range(_TRIES - 1):
            with suppress(AnsibleConnectionFailure):
                return _unless_failed(self.call(arguments))
            time.sleep(2)
        return _unless_failed(self.call(arguments))


def _unless_failed(answer: ModuleResult) -> ModuleResult:
    """The output of a module that has crashed may hold a part of a piece, so none of it is repeated."""
    if answer.get("failed") and answer.get("code"):
        raise StatedbError(str(answer["msg"]), code=answer["code"])
    if answer.get("failed"):
        cause = f"The copy ended on the host with the status {answer.get('rc')}."
        raise StatedbError(f"{cause} Check that host's memory, then run this again.", code="process_died")
    return answer
