"""One trial: a home moves between two hosts under a live writer, with one step on either of them made to fail.

In `move`, a kill ends the workstation too. In `move-one-side`, it ends only the call on that host, and the workstation
goes on. In `move-back`, the new host's Hermes stores some messages and then fails, so the way back is on trial.
"""

from __future__ import annotations

import os
import pickle
import shlex
import shutil
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import whole_home
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError, explain
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import fence
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import containers
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.move import arrived_stores, steps

from testbed.host_state import snapshots_of
from tests.crash.rig import trials
from tests.crash.rig.trials import FAULTS, Bench, State, judged
from tests.support.host import Host
from tests.support.increments import restored
from tests.support.moves import Move
from tests.support.own_files import MEMORY, USUAL, FilesHome, tree
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import column, query

_FILES = {name: USUAL[name] for name in (MEMORY, ".env")}
_CRONTAB = """#!/bin/sh
case "$*" in *-l) cat {0} ;; *) cat >{0}.new && mv {0}.new {0} ;; esac
"""
_TOKENS = "SELECT content FROM messages WHERE session_id = 'testbed-writer'"
_TASKS = "SELECT * FROM tasks"


class MoveBench(Bench):
    def __init__(self, folder: Path) -> None:
        containers.installed = list  # they would be asked at each call, and neither home is in one
        super().__init__(folder)
        self.top, self.both = Path(os.environ["CRASH_BELOW"]), folder / "both-ran"
        self.table, program = self.top / "crontab", folder / "bin" / "crontab"
        program.parent.mkdir()
        program.write_text(_CRONTAB.format(shlex.quote(str(self.table))))
        program.chmod(0o755)
        os.environ["PATH"] = f"{program.parent}:{os.environ['PATH']}"
        # Where a plain interpreter stands in for Hermes' own, there is no Hermes to try on a scratch copy.
        if not store_at(folder / "seed" / "state.db").runtime.is_hermes:
            whole_home.require_hermes = arrived_stores.require_usable = lambda *_: None
        old = self.top / "old" / ".hermes"
        FilesHome(old, _FILES)
        shutil.copy(folder / "original.db", old / "state.db")
        shutil.copy(folder / "board.db", old / "kanban.db")
        self.tasks, self.files = query(old / "kanban.db", _TASKS), _but_the_databases(old)
        self.snapshot = Path(snapshot(old / "state.db")["snapshot"]).name
        shutil.copytree(self.top, folder / "before-a-move")

    def trial(self, operation: str, step: int, fault: str) -> dict[str, Any]:
        with self._hosts() as (old, new):
            sound = new.start_command
            if operation == "move-back":
                acks = shlex.quote(str(new.outside / "acks"))
                new.start_command += f"; timeout 60 sh -c 'until test -s \"$0\"; do sleep 0.02; done' {acks}; false"

            def operate() -> dict[str, Any]:
                trials.adopt_orphans()
                steps.take = self._apart(steps.take, survives=operation == "move-one-side")
                return {"moved": Move(old, new).run()}

            taken = self._fail(operate, State(armed=1, target=step, error=FAULTS[fault]))
            with judged({"steps": taken}) as result:
                assert not self.crashed, "the move ended in an exception that nobody would understand"
                assert step or self.answer == {"moved": operation != "move-back"}, self.answer
                self._check_that_one_at_most_can_run(old, new)
                if operation == "move-back" and not step:
                    assert set(new.acked) <= set(column(old.store, _TOKENS)), "the new host's messages were not merged"
                # One fault leaves the way back open, if the workstation is there to take it.
                if "moved" in self.answer or operation == "move-one-side" or (operation == "move" and fault != "kill"):
                    assert _is_running(old) or _is_running(new), f"Hermes was left stopped: {self.answer}"
                new.start_command = sound
                self._run_again(old, new)
                self._check_the_end(old, new)
        return result

    @contextmanager
    def _hosts(self) -> Iterator[tuple[Host, Host]]:
        shutil.rmtree(self.top)
        shutil.copytree(self.folder / "before-a-move", self.top)
        (self.top / "new").mkdir()
        self.both.unlink(missing_ok=True)
        with Host(self.top / "old" / ".hermes") as old, Host(self.top / "new" / ".hermes") as new:
            for host, other in ((old, new), (new, old)):
                # What the test bed notes is not on trial, and neither is Hermes.
                notes = self.folder / f"notes-{host.home.parent.name}"
                shutil.rmtree(notes, ignore_errors=True)
                host.outside.symlink_to(host.outside.rename(notes))
                runs = f'grep -qs writer.py "/proc/$(tail -n 1 {other.outside}/pids)/cmdline"'
                host.start_command = f"unset LD_PRELOAD; ! {runs} || touch {self.both}; {host.start_command}"
            self.table.write_text("".join(f"{_at_a_boot(each)}\n" for each in (old, new)))
            old.start()
            yield old, new
        while trials._reap(os.WNOHANG):
            pass

    def _apart(self, take: Callable[..., Any], *, survives: bool) -> Callable[..., Any]:
        """Gives each call a process of its own, and words its errors, as a module has them."""

        def call(*arguments: Any) -> Any:
            answer = self.folder / "call"
            answer.unlink(missing_ok=True)
            if not (child := os.fork()):
                try:
                    try:
                        answer.write_bytes(pickle.dumps((take(*arguments), None)))
                    except (StatedbError, OSError) as error:
                        answer.write_bytes(pickle.dumps((str(error), explain(error).code)))
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            assert os.waitpid(child, 0)[1] != 1 << 8
            if State.from_buffer_copy(self.shared).dead:
                while trials._workers_of(os.getpid()):
                    time.sleep(0.01)
                if not survives:
                    os._exit(0)
                State.from_buffer(self.shared).dead = 0
                raise StatedbError("The call was killed.", code="process_died")
            said, code = pickle.loads(answer.read_bytes())
            if code:
                raise StatedbError(said, code=code)
            return said

        return call

    def _check_that_one_at_most_can_run(self, old: Host, new: Host) -> None:
        """Also if both hosts were to boot now."""
        assert not self.both.exists(), "one Hermes was started while the other ran"
        booted = self.table.read_text().splitlines()
        able = [each for each in (old, new) if _is_running(each) or _at_a_boot(each) in booted]
        assert able != [old, new] or not (new.home / ".env").exists(), "both hosts would answer"
        assert _but_the_databases(old.home) == self.files, "the old home was changed"

    def _run_again(self, old: Host, new: Host) -> None:
        """A run that finds the way back half taken ends that, and says to run it again."""
        first = Move(old, new, before=lambda _: self._check_that_one_at_most_can_run(old, new))
        if not first.run():
            assert first.error.code == "move_unfinished", first.error
            old.wait_for_commits()
            second = Move(old, new, before=first.before)
            assert second.run(), second.error

    def _check_the_end(self, old: Host, new: Host) -> None:
        new.wait_for_commits()
        self._check_that_one_at_most_can_run(old, new)
        assert sum(map(new._is_writer, new.pids)) == 1 and not _is_running(old), "Hermes runs twice"
        assert fence.moved_to(store_at(old.store)) == "new" and not fence.read(store_at(new.store))
        assert [each for each in self.table.read_text().splitlines() if each[0] != "#"] == [_at_a_boot(new)]
        acked, stored = set(new.acked), set(column(new.store, _TOKENS))
        assert old.acked and set(old.acked) <= stored, "a message of the old host is gone"
        for failed in new.home.glob("state-db-rebuild/failed-move-*/state.db"):
            stored.update(column(failed, _TOKENS))
        assert acked <= stored, "a message of the new host is gone"
        for host in (old, new):
            assert self.original <= set(trials._read(host.store, trials._MESSAGES)), "the history is not whole"
            assert trials._read(host.store, "PRAGMA integrity_check") == ["ok"]
        assert _but_the_databases(new.home) == self.files and query(new.home / "kanban.db", _TASKS) == self.tasks
        assert (snapshots_of(new.home) / self.snapshot).exists(), "the backups did not arrive"
        assert self.original <= set(column(restored(new.store, "latest")[0], trials._MESSAGES))
        litter = [*self.top.glob("*/.statedb/*/.move/*/*"), *new.home.glob("state-db-rebuild/arriving")]
        assert not [each for each in litter if not each.parent.name.startswith(("returned", "set-aside"))], litter


def _at_a_boot(host: Host) -> str:
    return f"@reboot HERMES_HOME={host.home} hermes gateway run"


def _is_running(host: Host) -> bool:
    return any(map(host._is_writer, host.pids))


def _but_the_databases(home: Path) -> dict[str, Any]:
    return {name: each for name, each in tree(home).items() if not name.startswith("kanban.db")}


if __name__ == "__main__":
    trials.main(MoveBench)
