"""The cost of the copies off the host: the bytes of a day, and the time of a rebuild."""

from __future__ import annotations

import time
from pathlib import Path
from unittest import mock

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import send
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite import tags
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import steps

from benchmarks import baselines
from benchmarks.increments import add_messages
from benchmarks.measuring import compare, medians, megabytes, row, statedb
from benchmarks.stores import Stores
from testbed.host_state import snapshots_of
from tests.support.increments import increment
from tests.support.offsite import Offsite, put
from tests.support.stores import run_sql

MESSAGES, UPLOADS_AN_HOUR = 500, 12


def a_day_and_a_rebuild(stores: Stores) -> None:
    for store in (stores.inline, stores.tenfold):
        size = megabytes(store.stat().st_size)
        with stores.home_with(store) as home:
            offsite = Offsite(home)
            put(home, {"config.yaml": "model: none\n"})
            statedb("snapshot", home)
            (snapshot,) = snapshots_of(home).glob("*.gz")
            gzipped = snapshot.stat().st_size
            offsite.back_up()
            stored = _a_day(offsite)
            baseline, ratio = f"a gzipped snapshot: {megabytes(gzipped)}", stored / gzipped
            work = f"Stored off the host for a day with {MESSAGES} new messages, {size}"
            row(work, baseline, f"{stored / 1e6:.1f} MB", ratio, "under 0.1", ratio < 0.1)
            lost = offsite.lose_the_home()
            restore, floor, rebuild = medians(
                3 if store == stores.inline else 1,
                stores.scratch,
                lambda to, offsite=offsite: _restic_restore(offsite, to),
                lambda to, lost=lost: baselines.rebuild(lost / "state.db", to / "new.db"),
                lambda to, offsite=offsite: _rebuild(offsite, to),
            )
            name = f"1.5 times `restic restore` of {restore.seconds:.1f} s, plus the floor"
            compare(f"A rebuild, {size}", name, 1.5 * restore.seconds + floor.seconds, rebuild.seconds, 1)


def _a_day(offsite: Offsite) -> int:
    """The messages come evenly, so that each of the 288 uploads has some. It ends with the next day's snapshot."""
    store, ticks, began = offsite.home / "state.db", 24 * UPLOADS_AN_HOUR, time.time()
    home, before, clock = offsite.store(), _size(offsite.folder), time.gmtime
    for tick in range(1, ticks + 1):
        add_messages(store, MESSAGES * tick // ticks - MESSAGES * (tick - 1) // ticks)
        run_sql(store, "UPDATE sessions SET message_count = message_count + 1 WHERE rowid = 300")
        if tick == ticks:
            statedb("snapshot", offsite.home)
        increment(store)
        # Each increment goes into the folder of the hour that it stands for.
        with mock.patch.object(time, "gmtime", lambda _=None, tick=tick: clock(began + 300 * tick)):
            send.send(home, {"state.db": home}, [], every=10**9 if tick % UPLOADS_AN_HOUR else 0)
    return _size(offsite.folder) - before


def _size(folder: Path) -> int:
    return sum(each.stat().st_size for each in folder.rglob("*") if each.is_file())


def _restic_restore(offsite: Offsite, folder: Path) -> None:
    for kind in (tags.FILES, tags.DATABASES):
        offsite.restic("restore", "latest", f"--tag=kind={kind}", f"--target={folder / kind}").check_returncode()


def _rebuild(offsite: Offsite, folder: Path) -> None:
    new = Offsite(folder / "home", offsite.variable["repository"])
    new.rebuild(upto=steps.INSTALL)
