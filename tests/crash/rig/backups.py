"""The backups that the trials of retention and of increments begin with, and what must be true of them afterwards."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.unpack import unpack

from testbed.host_state import snapshots_of
from tests.support.conversations import hold
from tests.support.host import Host
from tests.support.increments import chains_of, increment, rows
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import column

# No backup fits under this cap, so only those stay that must.
_POLICY = retention.Policy(days=7, max_bytes=1)


def before_retention(host: Host) -> None:
    """Leaves spare chains and snapshots, a pinned snapshot, and a chain and a snapshot with what the store has lost."""
    store, truth = host.store, {}

    def save(name: str, take: Any = increment, **options: Any) -> Path:
        hold(store, name, 1, 3)
        result = take(store, **options)
        truth.update({each.source: rows(store) for each in points(store_at(store)).all if each.source not in truth})
        return Path(result["snapshot"])

    pinned = save("pinned", snapshot, label="pinned")
    save("first")
    for name in ("second", "third"):
        save(name, snapshot)
        save(f"{name}-on")
    base = save("fourth", snapshot)
    save("fourth-on")
    setbacks = []
    for name, take in (("lost-from-a-chain", increment), ("lost-from-a-snapshot", snapshot)):
        earlier = store.read_bytes()
        save(name, take)
        setbacks.append(points(store_at(store)).all[-1])
        store.write_bytes(earlier)
        hold(store, f"instead-of-{name}", 1, 4)
        save(f"after-{name}")
    last = save("last", snapshot)
    save("last-on")
    kept = {pinned, base, last, chains_of(store)[-1], *(Path(each.backup.path) for each in setbacks)}
    host.expected = {"truth": truth, "kept": kept, "setbacks": {each.source for each in setbacks}}
    spare = {Path(each.path) for each in points(store_at(store)).backups} - kept
    assert sum(map(Path.is_dir, spare)) >= 2 and sum(map(Path.is_file, spare)) >= 2, spare
    for manifest in snapshots_of(host.home).glob("*.manifest.json"):
        os.utime(manifest, (0, 0))  # a new one without its snapshot is left alone


def rotate(host: Host) -> dict[str, Any]:
    return {"removed": retention.rotate(store_at(host.store), _POLICY)}


def check_retention(host: Host, *, is_finished: bool) -> None:
    present, truth, kept = points(store_at(host.store)), host.expected["truth"], host.expected["kept"]
    assert not present.unread, present.unread
    listed = {each.source for each in present.all}
    wanted = {name for name in truth if Path(name) in kept or Path(name).parent in kept}
    assert listed == wanted if is_finished else listed >= wanted, listed ^ wanted
    assert not [each.path for each in present.backups if not each.is_intact], "a backup has a gap"
    for name in listed:
        assert _rows_of(name) == truth[name], f"{name} has other rows than it had"
    assert _setbacks(host) == host.expected["setbacks"]
    if is_finished:
        folder, manifests = snapshots_of(host.home), {Path(f"{each}.manifest.json") for each in kept if each.is_file()}
        found = {*folder.iterdir(), *(folder / "increments").iterdir()} - {folder / "increments"}
        assert found == kept | manifests, found ^ (kept | manifests)


def before_a_setback(host: Host) -> None:
    increment(host.store)
    earlier = host.store.read_bytes()
    hold(host.store, "lost", 1, 5)
    increment(host.store)
    host.expected = {"copy": points(store_at(host.store)).all[-1].source, "rows": rows(host.store)}
    host.store.write_bytes(earlier)


def check_the_setback(host: Host, *, is_finished: bool) -> None:
    """It must be on record before a later point hides it."""
    copy = host.expected["copy"]
    if is_finished or points(store_at(host.store)).all[-1].source != copy:
        assert _setbacks(host) == {copy}, "the setback is not on record"
    assert _rows_of(copy) == host.expected["rows"]


def before_an_alteration(host: Host) -> None:
    increment(host.store)
    hold(host.store, "new", 1, 3)
    increment(host.store)
    host.store.write_bytes(host.store.read_bytes().replace(b"usernew-0 turn 1", b"usernew-0 burn 1"))
    (altered,) = column(host.store, "SELECT id FROM messages WHERE content GLOB '* burn *'")
    host.expected = {"id": str(altered), "sound": points(store_at(host.store)).all[-1].number}


def check_the_alteration(host: Host, *, is_finished: bool) -> None:
    """Just those points have the message in doubt that have its new text."""
    increments = [one for each in points(store_at(host.store)).all if each.chain for one in each.unfolded()]
    assert increments[-1].number > host.expected["sound"] or not is_finished
    for point in increments:
        in_doubt = {row for each in point.doubts for row in each["rows"]}
        assert in_doubt == ({host.expected["id"]} if point.number > host.expected["sound"] else set()), point.source


def _setbacks(host: Host) -> set[str]:
    return {each["copy"] for _, each in history.open_setbacks(points(store_at(host.store)))}


def _rows_of(name: str) -> dict[str, list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        return rows(unpack(name, scratch).path)


CHECKS = {
    "retention": check_retention,
    "increment-setback": check_the_setback,
    "increment-altered": check_the_alteration,
}
