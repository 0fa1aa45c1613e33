"""One trial: an operation on a small store under a live writer, with one of its steps made to fail.

Run as `python -m tests.crash.rig.trials FOLDER`, with the shim preloaded. It reads `OPERATION STEP FAULT` lines, and
answers each with a line of JSON. Step 0 fails nothing, and so lists the steps.
"""

from __future__ import annotations

import ctypes
import errno
import gzip
import json
import mmap
import os
import shutil
import sqlite3
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import moving
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import folding, take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError, explain
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import disk
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import Journal

from testbed.host_state import incidents_of, kept_for, snapshots_of
from tests.crash.rig import archiving, backups, erasing, upgrading, whole_home
from tests.support.archiving import ARCHIVE
from tests.support.host import Host
from tests.support.increments import files_of, restored
from tests.support.snapshots import into_the_home, snapshot, store_at
from tests.support.stores import column


class State(ctypes.Structure):
    """What the shim is told, and has counted."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("armed", "count", "target", "error", "dead", "last_written")),
        *((name, ctypes.c_int) for name in ("looking", "lasts")),
        *((name, ctypes.c_long) for name in ("inode", "start", "end")),
        ("call", ctypes.c_char * 8),
        ("pattern", ctypes.c_char * 512),
    )


FAULTS = {"kill": 0, "ENOSPC": errno.ENOSPC, "EIO": errno.EIO}
QUICKLY = {"settle_seconds": 0}

_ADOPT_ORPHANS = 36
_NOT_UNDERSTOOD = "the operation ended in an exception that nobody would understand"
_MESSAGES = "SELECT id || ':' || ifnull(hex(content), '') FROM messages"


def run_to_the_end(host: Host, **options: Any) -> dict[str, Any]:
    prepared = host.prepare(**QUICKLY, **options)
    return host.commit(prepared, **QUICKLY, **options) if prepared["outcome"] == "ready" else prepared


def before_recover(host: Host) -> None:
    host.damage_unseen()
    host.start()


def before_rollback(host: Host) -> None:
    copy = str(host.home.with_name("original.db"))
    host.start()
    assert run_to_the_end(host, operation="restore", restore_from=copy, accept_loss=-1)["outcome"] == "recovered"


def before_deleted_wal(host: Host) -> None:
    host.start()
    for suffix in ("-wal", "-shm"):
        os.unlink(f"{host.store}{suffix}")
    host.wait_for_commits()


def before_increment(host: Host) -> None:
    """Leaves a chain whose next increment makes the earlier ones fold."""
    folding._MOST_IN_A_FILE = 2
    host.start()
    for _ in range(2):
        increment(host)
        host.wait_for_commits()


def increment(host: Host) -> dict[str, Any]:
    acknowledged = set(host.acked)
    result = take.increment(store_at(host.store))
    assert result["verdict"] == "healthy" and not result["broken"], result
    host.promised = acknowledged
    return dict(result)


def across(set_up: Callable[[Host], None]) -> Callable[[Host], None]:
    """Has the place of the backups on another filesystem than the home."""

    def both(host: Host) -> None:
        os.mkdir(os.environ["CRASH_ACROSS"])
        os.symlink(os.environ["CRASH_ACROSS"], os.environ["CRASH_BESIDE"])
        set_up(host)

    return both


def once(set_up: Callable[[Host], None]) -> Callable[[Host], None]:
    """Runs a costly set-up for the first trial, and gives the others a copy of what it left. Then Hermes starts."""
    noted: dict[str, Any] = {}

    def from_the_copy(host: Host) -> None:
        copy = host.home.with_name(set_up.__name__)
        folders = {host.home: copy / "home", kept_for(host.home): copy / "kept"}
        if not noted:
            usual = set(vars(host))
            set_up(host)
            noted.update({name: value for name, value in vars(host).items() if name not in usual})
            for folder in filter(Path.exists, folders):
                shutil.copytree(folder, folders[folder])
        for folder in (each for each in folders if folders[each].exists()):
            shutil.copytree(folders[folder], folder, dirs_exist_ok=True)
        vars(host).update(noted)
        host.start()

    return from_the_copy


def then_start(set_up: Callable[[Host], None]) -> Callable[[Host], None]:
    """For a chain that is to go on, which it would not on a copy of the store."""

    def both(host: Host) -> None:
        set_up(host)
        host.start()

    return both


@once
def before_move(host: Host) -> None:
    """Leaves a snapshot, a chain and an incident in the home, where earlier releases kept them."""
    host.damage_unseen()
    assert run_to_the_end(host)["outcome"] == "recovered"
    snapshot(host.store)
    before_increment(host)
    host.stop()
    into_the_home(host.home)
    host.to_move = _files_in(host.home)


def move(host: Host) -> dict[str, Any]:
    moving.make_ready(store_at(host.store))
    return {}


def _files_in(top: Path) -> dict[Path, bytes]:
    found = (path for path in top.glob("state-db-*/**/*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(top): path.read_bytes() for path in found if moving._DRAFT not in path.parts}


@once
def before_restore_archived(host: Host) -> None:
    archiving.with_old_conversations(host)
    assert run_to_the_end(host, **ARCHIVE)["outcome"] == "recovered"
    host.brought_back = {"ancient-1"}


OPERATIONS: dict[str, tuple[Callable[[Host], None], Callable[[Host], Any]]] = {
    "snapshot": (Host.start, lambda host: snapshot(host.store)),
    "recover": (before_recover, run_to_the_end),
    "rollback": (before_rollback, lambda host: run_to_the_end(host, operation="rollback")),
    "deleted-wal": (before_deleted_wal, run_to_the_end),
    "increment": (before_increment, increment),
    "first-increment": (Host.start, increment),
    "increment-setback": (once(backups.before_a_setback), increment),
    "increment-altered": (then_start(backups.before_an_alteration), increment),
    "retention": (once(backups.before_retention), backups.rotate),
    "backups-out": (before_move, move),
    "backups-out-across": (across(before_move), move),
    "recover-across": (across(before_recover), run_to_the_end),
    "archive": (then_start(archiving.with_old_conversations), lambda host: run_to_the_end(host, **ARCHIVE)),
    "restore-archived": (
        before_restore_archived,
        lambda host: run_to_the_end(host, operation="restore", sessions=["ancient-1"]),
    ),
    "erase": (then_start(erasing.with_a_secret), erasing.erase),
    "board-heal": (whole_home.before_a_healing, whole_home.heal),
}
CHECKS = {**backups.CHECKS, "board-heal": whole_home.check_the_board, "erase": erasing.check}
CHECKS.update(dict.fromkeys(("archive", "restore-archived"), archiving.check))


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.steps = folder, Path(os.environ["CRASH_STEPS"])
        with open(os.environ["CRASH_STATE"], "r+b") as file:
            self.shared = mmap.mmap(file.fileno(), ctypes.sizeof(State))
        # So that each trial's workers find the engine compiled.
        warm = Host(Path(shutil.copytree(folder / "seed", folder / "warm")))
        warm.damage_unseen()
        run_to_the_end(warm)
        self.original = set(column(folder / "original.db", _MESSAGES))

    def trial(self, operation: str, step: int, fault: str) -> dict[str, Any]:
        if operation in whole_home.WITHOUT_A_WRITER:
            return self._trial_without_a_writer(operation, State(armed=1, target=step, error=FAULTS[fault]))
        if operation in upgrading.OPERATIONS:
            return self._trial_of_an_upgrade(operation, step, fault)
        set_up, operate = OPERATIONS[operation]
        with self._host() as host:
            set_up(host)
            steps = self._fail(lambda: operate(host), State(armed=1, target=step, error=FAULTS[fault]))
            with judged({"steps": steps}) as result:
                self._check_what_is_left(host, operation, fault)
                self._check_a_second_run(host, operation, operate)
        return result

    def _trial_of_an_upgrade(self, operation: str, step: int, fault: str) -> dict[str, Any]:
        with self._host() as host:
            trial = upgrading.UpgradeTrial(host, operation)
            steps = self._fail(trial.operate, State(armed=1, target=step, error=FAULTS[fault]))
            with judged({"steps": steps}) as result:
                assert not self.crashed, _NOT_UNDERSTOOD
                trial.check_what_is_left(self.answer, fault)
                trial.check_a_second_run(self.original, _MESSAGES)
        return result

    def _trial_without_a_writer(self, operation: str, state: State) -> dict[str, Any]:
        set_up, operate, check = whole_home.WITHOUT_A_WRITER[operation]
        with self._host() as host:
            set_up(host)
            with judged({"steps": self._fail(lambda: operate(host), state)}) as result:
                assert not self.crashed, _NOT_UNDERSTOOD
                check(host, self.answer, is_finished=False)
                _age_the_scratch_folders(host)
                answer = operate(host)
                # A scratch folder that could not be removed stays until the next run that makes one beside it.
                failed = result["steps"][state.target - 1 : state.target] if state.error else []
                if not any(call == "unlink" and disk.SCRATCH_PREFIX in path for call, path, _ in failed):
                    _require_no_litter(host)
                check(host, answer, is_finished=True)
        return result

    @contextmanager
    def _host(self) -> Iterator[Host]:
        home = Path(os.environ["CRASH_BELOW"])
        beside, elsewhere = Path(os.environ["CRASH_BESIDE"]), os.environ["CRASH_ACROSS"]
        if beside.is_symlink():
            beside.unlink()
        for each in (home, home.with_name(f"{home.name}-outside"), beside, elsewhere):
            shutil.rmtree(each, ignore_errors=True)
        home.mkdir()
        shutil.copy(self.folder / "original.db", home / "state.db")
        with Host(home) as host:
            # Hermes is not what is on trial.
            host.start_command = f"unset LD_PRELOAD; {host.start_command}"
            yield host
        while _reap(os.WNOHANG):
            pass

    def _fail(self, operate: Callable[[], Any], state: State) -> list[list[str]]:
        """Leaves what the operation returned in `answer`, and how many calls the shim counted in `counted`."""
        self.steps.write_text("")
        answer = self.folder / "answer.json"
        answer.write_text("{}")
        ended, held = os.pipe()
        child = os.fork()
        if not child:
            self.shared[:] = bytes(state)
            status = 1
            try:
                try:
                    answer.write_text(json.dumps(operate()))
                except (StatedbError, OSError) as error:
                    answer.write_text(json.dumps({"error": str(error), "code": explain(error).code}))
                status = 0
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        os.close(held)
        # The detached part has the pipe too.
        os.read(ended, 1)
        os.close(ended)
        self.crashed = os.waitpid(child, 0)[1] == 1 << 8
        while _workers_of(os.getpid()):
            time.sleep(0.01)
        self.answer, self.counted = json.loads(answer.read_text()), State.from_buffer_copy(self.shared).count
        self.shared[:] = bytes(State())
        # A call on a descriptor shows the real path, and one on a name the link.
        steps = self.steps.read_text().replace(os.environ["CRASH_ACROSS"], os.environ["CRASH_BESIDE"])
        return [line.split("\t") for line in steps.splitlines()]

    def _check_what_is_left(self, host: Host, operation: str, fault: str) -> None:
        assert not self.crashed, _NOT_UNDERSTOOD
        assert host.store.stat().st_size, "there is no store"
        committed = set(host.acked)
        if fault != "kill":
            host.wait_for_commits()  # Hermes was not left stopped
        if hasattr(host, "to_move"):
            found = {**_files_in(host.home), **_files_in(kept_for(host.home))}
            assert found == host.to_move, "a file is under neither of its names"
            assert len(Journal.all(store_at(host.store))) == 1
        if operation == "deleted-wal":
            return  # its commits may be in a deleted file, and only the second run can show
        copies = [host.store, *incidents_of(host.home).glob("*/replaced/state.db")][: 1 + (operation == "rollback") * 9]
        found = {row for copy in copies for row in _read(copy, _MESSAGES)}
        tokens = {bytes.fromhex(row.partition(":")[2]).decode(errors="replace") for row in found}
        assert self.original <= found and committed <= tokens, "a committed message is gone"
        for packed in snapshots_of(host.home).glob("*.gz"):
            (self.folder / "unpacked.db").write_bytes(gzip.decompress(packed.read_bytes()))
            assert self.original <= set(_read(self.folder / "unpacked.db", _MESSAGES)), "a snapshot is not whole"
        self._check_the_increments(host)
        if operation in CHECKS:
            CHECKS[operation](host, is_finished=False)

    def _check_the_increments(self, host: Host) -> None:
        """Whatever happened later, what an increment has promised can be restored."""
        if files_of(host.store) or hasattr(host, "to_move"):
            output, chosen = restored(host.store, "latest")
            assert not chosen.gaps, chosen.gaps
            assert self.original <= set(column(output, _MESSAGES))
            assert getattr(host, "promised", set()) <= set(column(output, "SELECT content FROM messages"))
            for each in output.parent.glob(f"{output.name}*"):
                each.unlink()

    def _check_a_second_run(self, host: Host, operation: str, operate: Callable[[Host], Any]) -> None:
        _age_the_scratch_folders(host)
        result = operate(host)
        assert result.get("outcome", "healthy") in ("healthy", "recovered"), result["summary"]
        host.wait_for_commits()
        host.assert_no_commit_lost()
        assert self.original <= set(column(host.store, _MESSAGES)), "the history is not whole"
        assert column(host.store, "PRAGMA integrity_check") == ["ok"]
        self._check_the_increments(host)
        if operation in CHECKS:
            CHECKS[operation](host, is_finished=True)
        assert sum(map(host._is_writer, host.pids)) == 1, "Hermes runs twice"
        _require_no_litter(host)
        if hasattr(host, "to_move"):
            assert _files_in(kept_for(host.home)) == host.to_move, "the files did not arrive as they were"


def _everywhere(host: Host, *patterns: str) -> list[Path]:
    return [path for pattern in patterns for top in (host.home, kept_for(host.home)) for path in top.rglob(pattern)]


def _age_the_scratch_folders(host: Host) -> None:
    """One that has only just been made is left alone."""
    for scratch in _everywhere(host, f"{disk.SCRATCH_PREFIX}*"):
        os.utime(scratch, (0, 0))


def _require_no_litter(host: Host) -> None:
    litter = _everywhere(host, f"{disk.SCRATCH_PREFIX}*", ".work", ".new.db*", "*.partial")
    assert not litter, litter
    assert not list(host.home.glob("state-db-*")), "copies are left in the home"


@contextmanager
def judged(result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Adds the `problem` of the checks within, or None."""
    result["problem"] = None
    try:
        yield result
    except (AssertionError, StatedbError, OSError, sqlite3.Error):
        result["problem"] = traceback.format_exc(limit=-2)


def _read(path: Path, query: str) -> list[Any]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)) as db:
        return [row[0] for row in db.execute(query)]


def _workers_of(pid: int) -> bool:
    """Those that a killed run has left. They end at their next step."""
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with suppress(OSError):
            if b".serve(job)" in Path(f"/proc/{child}/cmdline").read_bytes():
                return True
    return False


def _reap(options: int) -> bool:
    with suppress(ChildProcessError):
        return bool(os.waitpid(-1, options)[0])
    return False


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)


def main(kind: type[Bench] = Bench) -> None:
    adopt_orphans()
    bench = kind(Path(sys.argv[1]))
    for line in sys.stdin:
        operation, step, fault = line.split()
        print(json.dumps(bench.trial(operation, int(step), fault)), flush=True)


if __name__ == "__main__":
    main()
