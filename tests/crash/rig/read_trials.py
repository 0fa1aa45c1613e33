"""One trial in which reading fails: either the calls that look at one file, or some sectors of the store.

Run like `trials`. It reads lines of JSON, each a method of `ReadBench` with its arguments.
"""

from __future__ import annotations

import errno
import gzip
import json
import shutil
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import store_probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.request import SalvageRequest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile import sectors

from testbed.hermes import hermes_python
from tests.crash.rig import trials
from tests.crash.rig.reads import STORE_FILES
from tests.crash.rig.trials import Bench, State, judged, run_to_the_end
from tests.support.host import Host
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import destroy, page_size, query, tree

LIST, FAIL = 1, 2
TABLES = ("messages", "sessions")


def before_salvage(host: Host) -> None:
    (host.home / "older.gz").write_bytes(gzip.compress(host.store.read_bytes(), 1))
    destroy(host.store, tree(host.store, "messages").leaves[:1])


def salvage(host: Host) -> dict[str, Any]:
    sources = [str(host.store), str(host.home / "older.gz")]
    return SalvageRequest(sources, str(host.home / "new.db"), Wanted(python=str(hermes_python()))).recover(
        allow_partial=False
    )


OPERATIONS = {
    "probe": (Host.start, lambda host: store_probe.examine(store_at(host.store), probe.FULL)),
    "salvage": (before_salvage, salvage),
    **trials.OPERATIONS,
}


def rows_of(path: Path) -> dict[tuple[str, Any], tuple[Any, ...]]:
    return {(name, row[0]): row for name in TABLES for row in query(path, f"SELECT * FROM {name}")}


def rows_within(store: Path, start: int, end: int) -> set[tuple[str, Any]]:
    size, found = page_size(store), set()
    for name in TABLES:
        keys = dict(query(store, f"SELECT rowid, id FROM {name}"))
        for rowid, extents in tree(store, name).rows.items():
            if any((page - 1) * size + low < end and start < (page - 1) * size + high for page, low, high in extents):
                found.add((name, keys[rowid]))
    return found


def assert_accounted_for(before: dict[Any, Any], after: dict[Any, Any], report: dict[str, Any]) -> list[Any]:
    """Returns the rows that are lost or changed."""
    changed = [key for key, row in before.items() if after.get(key) != row]
    for name, key in changed:
        account = report["tables"][name]
        named = [*account["lost_keys"], *account["partial_keys"], *account["outdated_keys"]]
        assert not report["complete"] and (key in named or account["more_may_be_lost"]), f"{name} {key}: in silence"
    return changed


class ReadBench(Bench):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.rows = rows_of(folder / "original.db")

    def look(
        self, operation: str, call: str = "", pattern: str = "", nth: int = 0, error: str = "EIO", lasts: bool = False
    ) -> dict[str, Any]:
        """Fail the `nth` such call on a file, and if it `lasts` all later ones. Without a `call`, list them."""
        set_up, operate = OPERATIONS[operation]
        state = State(looking=FAIL if call else LIST, call=call.encode(), target=nth, lasts=lasts)
        with self._host() as host:
            # A pattern outside the home is a whole path.
            whole = pattern if pattern.startswith(str(self.folder)) else f"{host.home}{pattern}"
            state.error, state.pattern = getattr(errno, error), whole.encode()
            set_up(host)
            steps = self._fail(lambda: operate(host), state)
            of_the_store = pattern in STORE_FILES
            is_unreadable = of_the_store and (call, error, lasts) == ("read", "EIO", True) and self.counted >= nth
            with judged({"steps": steps, "reached": self.counted >= nth, "said": _in_a_word(self.answer)}) as result:
                self._check_the_answer(host, operation, is_unreadable, lasts)
                if operation in trials.OPERATIONS:
                    self._check_what_is_left(host, operation, error)
                    self._check_a_second_run(host, operation, operate)
        return result

    def _check_the_answer(self, host: Host, operation: str, is_unreadable: bool, lasts: bool) -> None:
        answer = self.answer
        said = answer.get("summary") or answer.get("error")
        assert not self.crashed and answer.get("code") != "unexpected", f"nobody would understand this: {said}"
        if "error" in answer:
            assert answer["code"] != "store_unsound" or is_unreadable, said
        elif operation == "probe":
            assert answer["verdict"] in ("unknown", "damaged" if is_unreadable else "healthy"), said
        elif operation == "salvage":
            assert lasts or answer["complete"], f"a fault that passed cost a row: {answer['message_loss']}"
            assert not answer["output"] or rows_of(Path(answer["output"])) == self.rows
        elif operation != "snapshot":
            assert answer["outcome"] != "healthy" and answer["verdict"] != "wiped", said
            assert lasts or answer["code"] != "needs_consent", said
            if answer["outcome"] == "recovered":
                host.wait_for_commits()
                host.assert_no_commit_lost()

    def sectors(self, start: int, end: int, *, alone: bool = True) -> dict[str, Any]:
        """These bytes of the store cannot be read. Salvage it `alone`, and then with a copy."""
        with self._host() as host:
            copy = shutil.copy(host.store, host.outside / "copy.db")
            hit = rows_within(copy, start, end)

            def work() -> dict[str, Any]:
                found = probe.examine(str(host.store), probe.FULL)["findings"]
                sources = (
                    {"alone": [host.store], "filled": [host.store, copy]} if alone else {"filled": [host.store, copy]}
                )
                return {"findings": found, **{name: _salvaged(name, *each) for name, each in sources.items()}}

            self._fail(_impatiently(work), _bad(host.store, start, end))
            with judged({"reached": bool(self.counted), "hit": len(hit)}) as result:
                answer = self.answer
                assert not self.crashed and "error" not in answer, answer
                assert "unreadable_sectors" in [each["code"] for each in answer["findings"]], answer["findings"]
                assert rows_of(Path(answer["filled"]["output"])) == self.rows, "the copy had a row that is not back"
                if alone:
                    changed = assert_accounted_for(self.rows, rows_of(Path(answer["alone"]["output"])), answer["alone"])
                    assert set(changed) <= hit, f"these could be read: {set(changed) - hit}"
                    result.update(changed=len(changed), notes=answer["alone"]["notes"])
        return result

    def wal_sectors(self, start: int, end: int) -> dict[str, Any]:
        """The same for a WAL of several commits, as a Hermes that was killed leaves it."""
        with self._host() as host:
            written, before = _leave_a_wal(host), self.rows
            log = host.home / "state.db-wal"

            def work() -> dict[str, Any]:
                found = probe.examine(str(host.store), probe.FULL)["findings"]
                return {"findings": found, "report": _salvaged("new", host.store)}

            self._fail(_impatiently(work), _bad(log, start, end))
            with judged({"reached": bool(self.counted), "size": log.stat().st_size}) as result:
                answer = self.answer
                assert not self.crashed and "error" not in answer, answer
                codes = [each["code"] for each in answer["findings"]]
                assert ("unreadable_sectors" in codes) == bool(self.counted), codes
                after = rows_of(Path(answer["report"]["output"]))
                changed = assert_accounted_for(written, after, answer["report"])
                assert before.keys() <= after.keys() or not answer["report"]["complete"]
                result.update(changed=len(changed), complete=answer["report"]["complete"])
        return result

    def incident(self, start: int, end: int, *, with_copy: bool) -> dict[str, Any]:
        """A whole recovery of a store with these bytes unreadable, under a live writer."""
        with self._host() as host:
            hit = rows_within(host.store, start, end)
            if with_copy:
                snapshot(host.store)
            host.start()

            def work() -> dict[str, Any]:
                try:
                    saved = snapshot(host.store)["changed"]
                except StatedbError as error:
                    saved = error.code
                first = run_to_the_end(host)
                last = run_to_the_end(host, accept_loss=-1) if first["code"] == "needs_consent" else first
                return {"saved": saved, "first": first, "last": last}

            self._fail(work, _bad(host.store, start, end))
            with judged({"reached": bool(self.counted), "hit": len(hit)}) as result:
                assert not self.crashed and "error" not in self.answer, self.answer
                first, last = self.answer["first"], self.answer["last"]
                assert self.answer["saved"] == "store_unsound"
                assert (first["verdict"], last["outcome"]) == ("damaged", "recovered"), last["summary"]
                host.wait_for_commits()
                host.assert_no_commit_lost()
                changed = assert_accounted_for(self.rows, rows_of(host.store), last["report"])
                assert set(changed) <= (set() if with_copy else hit), f"these could be had: {changed}"
                assert first["code"] == "needs_consent" or not any(name == "messages" for name, _ in changed)
                host.assert_healthy()
                result.update(changed=len(changed), asked=first["code"] == "needs_consent")
        return result


def _in_a_word(answer: dict[str, Any]) -> str | None:
    word = answer.get("code") or answer.get("outcome") or answer.get("verdict")
    return word or ("complete" if answer.get("complete") else None)


def _bad(path: Path, start: int, end: int) -> State:
    return State(inode=path.stat().st_ino, start=start, end=end)


def _impatiently(work: Callable[[], Any]) -> Callable[[], Any]:
    """These sectors never come back, so the pauses between the tries would only make the sweep slow."""

    def run() -> Any:
        sectors._PAUSES = (0,)
        return work()

    return run


def _salvaged(name: str, *sources: Path) -> dict[str, Any]:
    report = recover.recover(list(map(str, sources)), [], str(sources[0].with_name(f"{name}.db")), True)
    assert report["verified"], report["problems"]
    return report


def _leave_a_wal(host: Host) -> dict[Any, Any]:
    """Returns the rows as of its last commit."""
    live = Path(shutil.copy(host.store, host.outside / "live.db"))
    with closing(sqlite3.connect(live, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        for number in range(3):
            db.execute(
                "INSERT INTO messages (session_id, role, content, timestamp) "
                "SELECT session_id, 'user', ?, timestamp + 1 FROM messages ORDER BY id DESC LIMIT 1",
                (f"written late, number {number}",),
            )
        for suffix in ("", "-wal"):
            shutil.copy(f"{live}{suffix}", f"{host.store}{suffix}")
    return rows_of(live)


def main() -> None:
    trials.adopt_orphans()
    bench = ReadBench(Path(sys.argv[1]))
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(bench, method)(**arguments)), flush=True)


if __name__ == "__main__":
    main()
