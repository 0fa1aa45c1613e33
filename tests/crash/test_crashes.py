"""A seeded sample of what `./dev bench crashes` does in full, and the order of syncs that a power cut relies on."""

import os
import random
from contextlib import nullcontext

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import rewrites

from tests.crash.rig import calm, soak
from tests.crash.rig.harness import FAULTS, OPERATIONS, Harness
from tests.support.increments import chains_of, files_of, increment
from tests.support.snapshots import snapshot, store_at

DURABLE = ("state.db", "journal.json", "report.json", ".gz", ".manifest.json", "deleted-files", "chain.json")
DURABLE += ("known.json", "/state-db-snapshots", "/kanban.db", "/files.json", "/MEMORY.md", "archive.json")
# Of these, only the first rename to this name is tried.
BRIEFLY = {"increment-setback": "/known.json", "increment-altered": "/known.json", "retention": "/expired"}
BRIEFLY.update({"home-increment": "/known.json", "board-heal": "/home/kanban.db", "restore-archived": "/home/state.db"})
BRIEFLY.update(dict.fromkeys(("files-restore", "files-rollback", "files-lost-home"), "/home/memories/MEMORY.md"))
BRIEFLY.update({"upgrade": "/journal.json", "upgrade-fails": "/home/state.db", "upgrade-back": "/home/config.yaml"})


def unsynced(steps):
    """Each name that could point to unwritten data, or be lost while a later step relies on it."""
    dirty, folders = set(), set()
    for call, path, source in steps:
        if ".statedb-scratch-" in path and call in ("mkdir", "unlink"):
            continue
        if ".statedb-scratch-" in path and call == "rename":  # nothing relies on that name until it leaves there
            dirty |= {path} if source in dirty else set()
        elif call in ("write", "truncate"):
            dirty.add(path)
        elif call == "sync":
            dirty.discard(path)
            folders.discard(path)
        elif call in ("rename", "link") and path.endswith(DURABLE) and "/held-" not in path:
            yield from (
                f"{path} got its name before {each} was synced" for each in dirty if f"{each}/".startswith(f"{source}/")
            )
            # After a power cut, the renames of a rewrite are made again from its plan.
            if call == "rename" and f"/{rewrites.PENDING}/" not in source:
                yield from (f"{path} was replaced before {each} was synced" for each in folders)
            folders.add(os.path.dirname(path))
        elif call == "rename" and path.endswith("/expired"):
            folders.add(os.path.dirname(source))
        elif call == "unlink" and os.path.dirname(path).endswith("/state-db-snapshots"):
            yield from (f"{path} was removed before {each} was synced" for each in folders if "/increments" in each)
        elif call == "unlink" and path.endswith(("/home/state.db-wal", "/home/state.db-shm")):
            yield from (f"{path} was removed before {each} was synced" for each in folders - {os.path.dirname(path)})
            folders.add(os.path.dirname(path))


def test_the_judge_of_syncs_sees_each_omission():
    steps = [
        ("write", "/a/x", ""),
        ("sync", "/a/x", ""),
        ("link", "/b/state.db", "/a/x"),
        ("sync", "/b", ""),
        ("rename", "/a/state.db", "/a/y"),
    ]
    assert [len(list(unsynced(steps[:at] + steps[at + 1 :]))) for at in (9, 1, 3)] == [0, 1, 1]
    steps = [
        ("rename", "/a/expired", "/state-db-snapshots/increments/1-a"),
        ("sync", "/state-db-snapshots/increments", ""),
        ("unlink", "/state-db-snapshots/a.gz", ""),
    ]
    assert [len(list(unsynced(each))) for each in (steps, steps[::2])] == [0, 1]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with Harness(tmp_path_factory.mktemp("crashes"), with_hermes=False) as harness:
        yield harness


@pytest.mark.parametrize("operation", [each for each in OPERATIONS if each not in BRIEFLY])
def test_a_sample_of_steps_fails(plain, tmp_path, operation):
    # The others swap and start as a recovery does, so that one alone pays for Hermes' start-up.
    with Harness(tmp_path, like=plain) if operation == "recover" else nullcontext(plain) as harness:
        whole = harness.trial(operation)
        assert whole["problem"] is None and list(unsynced(whole["steps"])) == []
        naming = [
            at
            for at, (call, path, _) in enumerate(whole["steps"], 1)
            if call in ("rename", "link") and path.endswith(("/state.db", ".gz", "/state-db-snapshots"))
        ]
        assert naming
        rng = random.Random(f"{operation} {os.environ.get('STATEDB_SEEDS', '')}")
        steps = [naming[-1], naming[-1] + 1, naming[-1], *rng.sample(range(1, len(whole["steps"])), 3)]
        for step, fault in zip(steps, ("kill", "kill", "EIO", *FAULTS)):
            result = harness.trial(operation, step, fault)
            assert result["problem"] is None, (step, fault, result["steps"][step - 1 : step], result["problem"])
            # The number of steps varies a little with the writer's timing.
            assert len(result["steps"]) >= min(step, naming[-1] // 2)


@pytest.mark.parametrize("operation", BRIEFLY)
def test_the_step_that_matters_fails(plain, operation):
    whole = plain.trial(operation)
    assert whole["problem"] is None and list(unsynced(whole["steps"])) == []
    renamed = [path if call == "rename" else "" for call, path, _ in whole["steps"]]
    first = next(at for at, path in enumerate(renamed, 1) if path.endswith(BRIEFLY[operation]))
    for step, fault in ((first, "EIO"), (first + 1, "kill")):
        result = plain.trial(operation, step, fault)
        assert result["problem"] is None and len(result["steps"]) >= step, (step, fault, result["problem"])


def test_an_upgrade_is_killed_between_its_command_and_its_end(plain):
    steps = plain.trial("upgrade")["steps"]
    noted = [at for at, (call, path, _) in enumerate(steps, 1) if call == "rename" and path.endswith("/journal.json")]
    rng = random.Random(os.environ.get("STATEDB_SEEDS", ""))
    for step in rng.sample(noted[len(noted) // 2 :], 2):
        assert plain.trial("upgrade", step, "kill")["problem"] is None, step


def test_a_chain_that_was_killed_before_it_had_a_head_expires_with_its_snapshot(chats):
    first = increment(chats)["snapshot"]
    (chain,) = chains_of(chats)
    for each in (*files_of(chats), chain / "chain.json"):
        each.unlink()
    snapshot(chats)
    increment(chats)
    assert retention.rotate(store_at(chats), retention.Policy(days=1, increments=0)) == [str(chain), first]


def test_caught_up_rows_that_cannot_reach_the_new_file_call_the_swap_off(plain):
    steps = plain.trial("recover")["steps"]
    writes = [at for at, (call, path, _) in enumerate(steps, 1) if call == "write" and path.endswith("/.new.db")]
    assert writes
    for step in {writes[0], writes[-1]}:  # while Hermes runs, and at the stop
        assert plain.trial("recover", step, "EIO")["problem"] is None


def test_some_rounds_of_random_damage_under_a_live_writer(tmp_path):
    *_, totals = soak.rounds(tmp_path, 5)
    assert totals["recoveries"] and totals["acknowledged"] > 15 and totals["lost"] == 0


def test_a_healthy_busy_hermes_gets_no_warning(tmp_path):
    totals, warned = calm.rounds(tmp_path, 2, messages=120, with_gateway=False)
    assert totals["restarts"] and totals["messages"] > 5 and not warned


def test_some_rounds_with_healing_on(tmp_path):
    *_, totals = soak.rounds(tmp_path, 4, heals=True)
    assert totals["healed"] and totals["acknowledged"] > 15 and totals["lost"] == 0
