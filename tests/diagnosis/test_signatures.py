"""What the damaged files themselves show."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.diagnosis import signature
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import handles, probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import holders

from benchmarks import causes as benchmark
from testbed import pages
from testbed.causes import ACCIDENTS
from testbed.history import SHORT
from testbed.scene import Scene
from tests.support.holders import holding
from tests.support.stores import digests, short_history

LOG = b"2026-03-11 09:15:02,113 WARNING gateway.run: the password is swordfish\n"
JSON = b'{"jsonrpc": "2.0", "at": "09:15:02", "password": "swordfish"}\n'
TLS = b"\x17\x03\x03\x00\x13" + random.Random(1).randbytes(19)
KINDS = (
    *("leaf zeroed", "overflow zeroed", "freelist zeroed", "file of zeros", "sector zeroed", "root half written"),
    *("the incident", "header overwritten", "first 64 KiB lost", "overflow scrambled", "WAL frame damaged"),
    *("log at offset 0", "tls at offset 0", "json over a page", "text over the WAL", "tls in mid-page"),
    *("leaf swapped", "root swapped", "index swapped", "freelist swapped", "page copied over another"),
    *("page 1 holds another page", "lost writes", "interior from an older state", "flipped bits"),
    *("bit flipped in the header", "truncated in mid-page", "truncated between pages", "WAL of another database"),
    *("sector unreadable", "search pages scrambled", "search index emptied", "store deleted", "schema row garbled"),
    "leaf cross-linked",
)


@pytest.fixture(scope="session", params=SHORT)
def past(request, built_once):
    return short_history(built_once, request.param)


def named(path, earlier=None, also=()):
    found = [*probe.examine(str(path), probe.FULL)["findings"], *also]
    before = digests(path.parent)
    damage = signature.of_copy(str(path), found, earlier=earlier or (lambda: None))
    assert digests(path.parent) == before
    return damage


def write(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


class Cards:
    """A plugin's database, with an index."""

    def __init__(self, folder, size=4096, pragmas=""):
        self.path, self.size = folder / "cards.db", size
        self.run(
            f"PRAGMA page_size = {size}; {pragmas}; CREATE TABLE cards (id INTEGER PRIMARY KEY, title TEXT, body TEXT);"
            "CREATE INDEX by_title ON cards (title);"
            f"WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {max(300, size // 16)}) "
            "INSERT INTO cards SELECT i, printf('card number %05d', i), printf('%.90c', 'x') FROM n"
        )
        with closing(sqlite3.connect(self.path)) as db, self.path.open("rb") as file:
            (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'cards'").fetchone()
            self.leaves = pages.read_tree(file, size, root).leaves

    def run(self, script):
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript(script)

    def page(self, number):
        return self.path.read_bytes()[(number - 1) * self.size : number * self.size]

    def put(self, number, data, offset=0):
        write(self.path, (number - 1) * self.size + offset, data)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_damage_is_named_without_a_backup(past, tmp_path, kind):
    scene, accident = Scene(past, tmp_path, 20), ACCIDENTS[kind]
    accident.apply(scene)
    scene.save()
    damage = named(scene.store)
    assert damage["signature"] in accident.signatures(scene), damage
    assert not accident.foreign_kind or damage["foreign_kind"] == accident.foreign_kind
    assert damage["seen"] or damage["signature"] == "unknown"


def test_a_sound_store_has_no_signature(past, tmp_path):
    damage = named(Path(shutil.copy(past.newest, tmp_path)))
    assert damage == {"signature": "unknown", "foreign_kind": None, "pages": [], "seen": []}


@pytest.mark.parametrize(
    ("size", "pragmas"),
    [(512, ""), (65536, ""), (4096, "PRAGMA auto_vacuum = FULL"), (2048, "PRAGMA encoding = 'UTF-16le'")],
)
@pytest.mark.parametrize("truth", ["zeroed_pages", "foreign_bytes", "misplaced_page", "flipped_bits"])
def test_any_database_of_any_geometry(tmp_path, size, pragmas, truth):
    cards = Cards(tmp_path, size, pragmas)
    victim = cards.leaves[1]
    data = {"zeroed_pages": bytes(size), "foreign_bytes": LOG, "misplaced_page": cards.page(cards.leaves[3])}
    cards.put(victim, data.get(truth, bytes([cards.page(victim)[0] ^ 0x40])))
    damage = named(cards.path)
    assert (damage["signature"], damage["pages"]) == (truth, [victim])


@pytest.mark.parametrize(("kind", "data"), [("log", LOG), ("json", JSON), ("tls", TLS)], ids=["log", "json", "tls"])
@pytest.mark.parametrize(("page", "offset"), [(1, 0), (1, 5), (1, 24), (1, 100), (5, 0), (5, 8), (5, 3000)])
def test_foreign_bytes_are_named_and_never_shown(tmp_path, kind, data, page, offset):
    cards = Cards(tmp_path)
    cards.put(page, data * (8 if offset > 100 else 1), offset)
    damage = named(cards.path)
    assert (damage["signature"], damage["foreign_kind"], damage["pages"]) == ("foreign_bytes", kind, [page])
    assert "swordfish" not in json.dumps(damage)


@pytest.mark.parametrize(
    ("content", "truth"),
    [
        (b"", "truncated"),
        (b"SQLite format 3\0\x10", "truncated"),
        (bytes(9000), "zeroed_pages"),
        (LOG, "foreign_bytes"),
    ],
    ids=["empty", "stub", "zeros", "log"],
)
def test_a_file_without_any_page(tmp_path, content, truth):
    (tmp_path / "state.db").write_bytes(content)
    assert named(tmp_path / "state.db")["signature"] == truth


def test_a_log_line_within_a_definition(tmp_path):
    cards = Cards(tmp_path)
    cards.put(1, LOG[:40], cards.page(1).index(b"CREATE TABLE"))
    assert named(cards.path)["foreign_kind"] == "log"


@pytest.mark.parametrize(("page", "offset"), [(1, 49), (5, 1), (5, 6), (5, 3000)])
def test_zeros_that_begin_anywhere(tmp_path, page, offset):
    cards = Cards(tmp_path)
    cards.put(page, bytes(512), offset)
    assert named(cards.path)["signature"] == "zeroed_pages"


def test_a_bit_in_an_indexed_value(tmp_path):
    cards = Cards(tmp_path)
    cards.put(cards.leaves[1], b"N", cards.page(cards.leaves[1]).index(b"number"))
    assert named(cards.path)["signature"] == "flipped_bits"


@pytest.mark.parametrize("change", ["DELETE FROM cards WHERE id = 50", "UPDATE cards SET title = 'done' WHERE id = 50"])
def test_a_lost_write_to_one_leaf(tmp_path, change):
    cards = Cards(tmp_path)
    before = cards.page(cards.leaves[1])
    cards.run(change)
    cards.put(cards.leaves[1], before)
    assert named(cards.path)["signature"] == "stale_page"


@pytest.mark.parametrize("truth", ["foreign_bytes", "flipped_bits"])
def test_damage_within_a_message_is_not_blamed_on_search(past, tmp_path, truth):
    scene = Scene(past, tmp_path, 0)
    with closing(sqlite3.connect(f"{past.newest.as_uri()}?immutable=1", uri=True)) as db:
        query = "SELECT id, content FROM messages WHERE length(content) BETWEEN 200 AND 400 AND role = 'user'"
        rowid, text = next(each for each in db.execute(query) if each[1].isascii() and each[1][50].isalpha())
    page, start, _ = scene.tree("messages").rows[rowid][0]
    data = LOG if truth == "foreign_bytes" else bytes([ord(text[50]) ^ 1])
    scene.put(page, data, scene.page(page).index(text.encode(), start) + 50)
    scene.save()
    damage = named(scene.store, lambda: str(past.newest))
    assert (damage["signature"], damage["pages"]) == (truth, [page])
    assert named(scene.store)["signature"] in (truth, "unknown")


def test_the_last_sound_point_is_fetched_only_if_the_pages_leave_it_open(tmp_path):
    cards = Cards(tmp_path)
    cards.put(cards.leaves[1], bytes(cards.size))
    assert named(cards.path, lambda: pytest.fail("fetched"))["signature"] == "zeroed_pages"


def test_a_copy_of_a_page_that_has_changed_since_needs_the_last_sound_point(tmp_path):
    cards = Cards(tmp_path)
    sound, misdirected = shutil.copy(cards.path, tmp_path / "sound.db"), cards.page(cards.leaves[1])
    cards.run("UPDATE cards SET body = upper(body) WHERE id = 50")
    cards.put(cards.leaves[4], misdirected)
    assert named(cards.path)["signature"] == "unknown"
    assert named(cards.path, lambda: str(tmp_path / "gone.db"))["signature"] == "unknown"
    assert named(cards.path, lambda: str(sound))["signature"] == "misplaced_page"


def test_a_wal_that_is_deleted_under_its_holder(tmp_path):
    cards = Cards(tmp_path, pragmas="PRAGMA journal_mode = WAL")
    with holding(cards.path):
        Path(f"{cards.path}-wal").unlink()
        found = handles.judge(holders.scan(str(cards.path)))
    assert named(cards.path, also=found)["signature"] == "deleted_files"


def test_sectors_that_the_capture_could_not_read(tmp_path):
    assert signature.of_copy(str(Cards(tmp_path).path), [], unread=512)["signature"] == "unreadable_sectors"


@pytest.mark.slow
def test_the_benchmark_holds_the_window_against_the_moment(past, tmp_path, capsys):
    home = benchmark.Home(past, tmp_path / "host")
    trials = [home.suffer(kind, ACCIDENTS[kind], 3) for kind in ("leaf zeroed", "index scrambled")]
    assert benchmark.report(trials) and all(each.is_bounded for each in trials), capsys.readouterr().out
    assert not benchmark.report([trials[0]._replace(window_holds=False)])
    assert not benchmark.report([trials[0]._replace(found="stale_page")])
