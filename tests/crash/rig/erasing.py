"""An erasure: what each trial begins with, and what must hold after it."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from typing import Any
from unittest import mock

from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import erasures
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.unpack import unpack
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import healing

from testbed.host_state import kept_for
from tests.support import erasing
from tests.support.conversations import hold, said
from tests.support.erasing import ID, SECRET, confide, others
from tests.support.host import Host
from tests.support.increments import increment
from tests.support.snapshots import snapshot, store_at
from tests.support.traces import files_with


def with_a_secret(host: Host) -> None:
    """Leaves it in a snapshot, in increments, and in the store."""
    host.past = {}
    for number, take in enumerate((snapshot, increment, increment)):
        confide(host.store)
        hold(host.store, f"kept{number}", 1, 2)
        take(host.store)
        host.past[points(store_at(host.store)).all[-1].at] = others(said(host.store))


def erase(host: Host) -> dict[str, Any]:
    usual, commands = (
        healing.settings_of,
        [f"--stop-command={host.stop_command}", f"--start-command={host.start_command}"],
    )
    with mock.patch.object(healing, "settings_of", lambda *given: replace(usual(*given), settle_seconds=0)):
        _, result = erasing.erase(host.home, ID, more=commands)
    if result.get("complete"):
        assert not files_with(SECRET, host.home, kept_for(host.home)), "it is called complete, and is not"
    return {"outcome": "recovered" if result.get("complete") else "failed", "summary": result.get("summary", result)}


def check(host: Host, *, is_finished: bool) -> None:
    """The store never lacks the conversation unless that is on record, and every point keeps all the rest."""
    where = store_at(host.store)
    assert ID in erasures.ids(where) or any(row[0] == ID for row in said(host.store))
    present = {one.at: one for each in points(where).all for one in each.unfolded()}
    for at, rows in host.past.items():
        assert not present[at].gap, present[at].gap
        with tempfile.TemporaryDirectory() as scratch:
            assert others(said(unpack(present[at].source, scratch).path)) == rows
    assert not (is_finished and files_with(SECRET, host.home, kept_for(host.home)))
