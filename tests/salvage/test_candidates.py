"""Finding older copies, unpacking them and choosing among them."""

import gzip
import os
import random
import shutil
import zipfile

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import archives, candidates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError, Unreadable
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted, make
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover

from testbed import judge
from tests.support.stores import destroy, digests, salvage, tree

PLACES = (
    "state.db.malformed-backup-20260101_120000_2",
    "state.db.bak-before-upgrade",
    "state.db.corrupt-1",
    "state.db.corrupt.1.bak",
    "state.db.zeroed-1-2.bak",
    "state.db.notadb-1-2.bak",
    "state.db.pre-update-emergency-1.bak",
    "state.db.pre-clean-markers-backup-1",
    "state.db.retired-wal-1-2/state.db",
    "state-snapshots/20260101-120000-pre-update/state.db",
    "state-db-snapshots/state.db-20260101.gz",
    "state-db-snapshots/nightly.gz",
    "state-db-incidents/20260101-120000-x/replaced/state.db",
)
NO_COPIES = (
    "state.db-wal",
    "state.db.repair.lock",
    "state.db.repair-attempts.json",
    "state.db.bak-1-wal",
    "state.db.bak-2.partial",
    "state.db.backup-staging-1",
    "state-snapshots/20260101-120000.incomplete/state.db",
    "state-db-snapshots/state.db-20260101.gz.manifest.json",
    "kanban.db",
)


def zipped(path, members):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def holed(store):
    destroy(store, tree(store, "messages").leaves[:2])
    return store


def test_every_place_that_hermes_and_operators_leave_copies(store, tmp_path):
    home, work = store.parent, store.parent / "profiles" / "work"
    for name in (*PLACES, *NO_COPIES):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
    os.link(store, home / "state.db.same-file")
    both = {"state.db": "", "profiles/work/state.db": ""}
    zips = [zipped(home / "backups" / "pre-update-1.zip", both), zipped(tmp_path / "hermes-backup-1.zip", both)]
    zipped(home / "backups" / "pre-migration-1.zip", {"config.yaml": ""})
    account = accounts.current()._replace(home=str(tmp_path))

    assert sorted(candidates.of(make(str(home), account, Wanted()))) == sorted(
        [*(str(home / name) for name in PLACES), *(f"{each}!state.db" for each in zips)]
    )
    assert candidates.of(make(str(work), account, Wanted())) == [f"{each}!profiles/work/state.db" for each in zips]


@pytest.mark.parametrize("form", ["gz", "zip", "zip member", "zip with its WAL"])
def test_archives_are_sources_whatever_their_names(holed, inline, tmp_path, form):
    plain, name = inline.older.read_bytes(), tmp_path / "copy.zip"
    if form == "gz":
        name.write_bytes(gzip.compress(plain, 1))
    elif form == "zip":
        zipped(name, {"../../state.db": plain, "config.yaml": ""})
    elif form == "zip member":
        name = f"{zipped(name, {'state.db': '', 'profiles/work/state.db': plain})}!profiles/work/state.db"
    else:
        destroy(holed, tree(inline.newest, "messages").leaves[-2:])
        zipped(name, {"state.db": plain, "state.db-wal": inline.unmerged.with_name("unmerged.db-wal").read_bytes()})
    before = digests(tmp_path)
    output, report = salvage(holed, name)
    assert judge.read_rows(output) == judge.read_rows(inline.newest) and report["complete"]
    assert {os.path.basename(name) for name, _ in digests(tmp_path).items() ^ before.items()} == {
        output.name,
        f"{output.name}.recovery.json",
    }


def test_copies_are_ranked_by_content_and_read_only_as_far_as_the_holes_need(holed, inline, tmp_path):
    best = shutil.copy(inline.newest, tmp_path / "a-19990101")
    os.utime(best, (0, 0))
    older = shutil.copy(inline.older, tmp_path / "z-20990101")
    junk = tmp_path / "z-junk"
    junk.write_text("not a database")
    _, report = salvage(holed, found=[older, junk, best])
    described = {source["path"]: source for source in report["sources"]}
    assert described[str(best)]["rows_used"] > 0 and report["complete"]
    assert (described[str(older)]["relation"], described[str(older)]["messages"]) == (None, 200)
    assert "not a SQLite database" in described[str(junk)]["problem"]


def test_without_holes_no_copy_is_opened(store, inline):
    destroy(store, tree(store, "sessions").interior)
    assert salvage(store, found=[inline.older])[1]["sources"][1]["messages"] is None


def test_a_damaged_copy_gives_what_it_has_and_the_next_gives_the_rest(holed, inline, tmp_path):
    better = shutil.copy(inline.newest, tmp_path / "better")
    destroy(better, tree(better, "messages").leaves[1:3])
    output, report = salvage(holed, found=[inline.older, better])
    assert judge.read_rows(output) == judge.read_rows(inline.newest) and report["complete"]
    assert all(source["rows_used"] for source in report["sources"])


def test_the_prediction_equals_the_real_run_and_leaves_nothing(either, tmp_path):
    store = shutil.copy(either.newest, tmp_path / "state.db")
    destroy(store, [*tree(store, "messages").leaves[::9], *tree(store, "sessions").pages])
    before = digests(tmp_path)
    predicted = recover.inspect([str(store)], [str(either.older)], str(store))
    assert digests(tmp_path) == before
    _, real = salvage(store, found=[either.older])
    assert all(predicted[part] == real[part] for part in ("tables", "sources", "complete", "message_loss"))
    assert real["message_loss"]["at_most"] > 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (bytes(50_000), "filled with zeros"),
        (random.Random(0).randbytes(50_000), "not a SQLite database"),
        (b"PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\n", "an SQL dump"),
        (b"\x37\x7f\x06\x82" + bytes(200), "a write-ahead log"),
        (b"\x28\xb5\x2f\xfd", "a zstd archive"),
        (gzip.compress(b"text" * 99)[:-8] + bytes(8), "fails its checksum"),
        (b"PK\x03\x04 and nothing more", "has no state.db"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_input_that_is_no_database_is_named_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "input").write_bytes(content)
    with pytest.raises(Unreadable, match=cause):
        salvage(tmp_path / "input")
    assert list(digests(tmp_path)) == ["input"]


def test_a_gzip_that_is_cut_short_gives_what_it_has(holed, inline, tmp_path):
    packed = gzip.compress(inline.older.read_bytes(), 1)
    (tmp_path / "cut.gz").write_bytes(packed[: len(packed) * 9 // 10])
    _, report = salvage(holed, tmp_path / "cut.gz")
    assert report["complete"] and "cut short" in report["sources"][1]["notes"][0]


@pytest.mark.parametrize("form", ["gz", "zip"])
def test_an_archive_that_expands_without_end_is_refused_at_the_limit(tmp_path, form, monkeypatch):
    monkeypatch.setattr(archives, "SMALL_ARCHIVE", 1 << 20)
    bomb = tmp_path / "bomb"
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("state.db", bytes(30 << 20))
    if form == "gz":
        bomb.write_bytes(gzip.compress(bytes(30 << 20)))
    with pytest.raises(StatedbError, match="expands to more than 200 times its size"):
        archives.fetch(str(bomb), str(tmp_path))
    assert sum(path.stat().st_size for path in tmp_path.rglob("state.db")) < 8 << 20
