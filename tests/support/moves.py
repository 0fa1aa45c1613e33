"""Two homes on this machine as the hosts of a move, and the role's steps as calls of the engine."""

from contextlib import suppress

from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.services import Controls
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.move import old_host, steps
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.move.site import MoveRequest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from testbed.hermes import hermes_python
from tests.support.host import play


class Move:
    """`old` and `new` are each a `Host`. `before` is called with the name of each step."""

    def __init__(self, old, new, before=lambda step: None, **wanted):
        self.old, self.new, self.before, self.wanted = old, new, before, wanted
        self.standing, self.lines, self.sent, self.error = {old: {}, new: {}}, [], [], None

    def request(self, host):
        controls = Controls((), host.stop_command, host.start_command)
        settings = Settings(controls=controls, settle_seconds=0, start_timeout=10)
        more = self.wanted.get("old_wants" if host is self.old else "new_wants", {})
        wanted = Wanted(**{"home": str(host.home), "python": str(hermes_python()), **more})
        return MoveRequest(wanted, settings, "old", "new")

    def take(self, step, host, piece=None, other=None):
        self.before(step)
        other = self.standing[self.new if host is self.old else self.old] if other is None else other
        answer = steps.take(step, self.request(host), other, piece)
        if answer.get("problem"):
            raise StatedbError(answer["problem"], code=answer["code"])
        self.lines += answer.get("summary", [])
        if "state" in answer["standing"]:
            self.standing[host] = {**self.standing[host], **answer["standing"]}
        return answer

    def copy(self):
        step, size = "begin", 0
        while True:
            sent = self.take(step, self.old)
            self.take("receive", self.new, sent["piece"])
            step, size = "send", size + len(sent["piece"]) * 3 // 4
            if sent["standing"]["is_whole"]:
                return self.sent.append(size)

    def copy_back(self):
        step, standing = "begin_back", {"piece": ""}
        while True:
            sent = self.take(step, self.new, other=standing)
            step, standing = "send_back", self.take("take_back", self.old, sent["piece"])["standing"]
            if sent["standing"]["is_whole"]:
                break
        self.take("forget_merged", self.new, other=self.take("merge_back", self.old)["standing"])

    def plan(self):
        self.take("plan_old", self.old)
        self.take("plan_new", self.new)

    def hand_over(self):
        self.take("prepare", self.new)
        self.copy()
        self.take("check", self.new)
        self.copy()
        self.take("stop", self.old)
        self.copy()
        self.take("release", self.old)

    def run(self):
        """Returns whether the home has moved. A refusal of the plan is raised."""
        self.plan()
        try:
            if self.standing[self.old]["state"] not in old_host.HANDED_OVER:
                self.hand_over()
            self.take("start", self.new)
        except StatedbError as error:
            self.error, withdrawn = error, {}
            with suppress(StatedbError):
                withdrawn = self.take("withdraw", self.new)["standing"]
            if withdrawn.get("state") not in ("serving", "settled"):
                self.take("resume", self.old, other=withdrawn)
                if withdrawn.get("strays"):
                    self.copy_back()
                return False
        self.take("finish", self.old)
        return True

    @property
    def said(self):
        return "\n".join(self.lines)


def play_move(old, new, *arguments, of_old=(), of_new=()):
    def variables(host, more):
        return host.variables(statedb_scheduler="none", statedb_watchdog_dir=str(host.outside / "jobs"), **dict(more))

    hosts = {"old": variables(old, of_old), "new": variables(new, of_new)}
    return play("move", hosts, old.outside, "-e", "statedb_move_from=old statedb_move_to=new", *arguments)
