"""Every kind of damage, each a seeded function of a scene. KINDS maps its name to it and to the right verdict."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from testbed import incident
from testbed.scene import Scene

DAMAGED, SEARCH_DAMAGED, HEALTHY = "damaged", "search_damaged", "healthy"


class Kind(NamedTuple):
    apply: Callable[[Scene], None]
    verdict: str | None = DAMAGED  # None: it depends on what the damage happens to hit
    silent: bool = False  # it can alter a row in a way that nothing can detect
    loses_schema: bool = False  # without an older copy, only Hermes can say what the tables were


# Which pages.


def roots(scene: Scene) -> list[int]:
    return [scene.roots[name] for name in ("messages", "sessions", "gateway_routing", "plugin notes")]


def interior(scene: Scene) -> list[int]:
    pages = scene.tree("messages").interior
    return pages[1:] if len(pages) > 2 else [*pages, *scene.tree("sessions").interior]


def leaves(scene: Scene) -> list[int]:
    return scene.tree("messages").leaves + scene.tree("sessions").leaves * 8


def index_pages(scene: Scene) -> list[int]:
    names = ("idx_messages_session", "idx_messages_session_active", "sqlite_autoindex_sessions_1")
    return [page for name in names for page in scene.tree(name).pages]


def overflow(scene: Scene) -> list[int]:
    """Those of messages that are full, so that any damage to one alters its row."""
    rows = scene.tree("messages").rows.values()
    return [page for _, *rest in rows for page, _, end in rest if end == scene.page_size]


def freelist(scene: Scene) -> list[int]:
    return scene.free[0]


# What happens to them.

Pages = Callable[[Scene], list[int]]


def zeroed(pages: Pages, scene: Scene) -> None:
    for page in scene.some(pages(scene)):
        scene.put(page, bytes(scene.page_size))


def scrambled(pages: Pages, scene: Scene) -> None:
    for page in scene.some(pages(scene)):
        scene.put(page, scene.rng.randbytes(scene.page_size))


def half_written(pages: Pages, scene: Scene) -> None:
    half = scene.page_size // 2
    for page in scene.some(pages(scene)):
        used = [start for start in (0, half) if any(scene.page(page)[start : start + half])]
        filling = scene.rng.choice((bytes(half), scene.rng.randbytes(half)))
        scene.put(page, filling, 0 if pages is freelist else scene.rng.choice(used))


def swapped(pages: Pages, scene: Scene) -> None:
    """With a page of the same kind, or with any leaf."""
    one = scene.rng.choice(pages(scene))
    others = [page for page in scene.rng.choice((pages(scene), leaves(scene))) if scene.page(page) != scene.page(one)]
    other = scene.rng.choice(others or leaves(scene))
    scene.put(one, scene.page(other))
    scene.put(other, scene.page(one))
    scene.moved = {one: other, other: one}


def cross_linked(pages: Pages, scene: Scene) -> None:
    """The pointer to a page is bent to a page that has a parent already."""
    page = scene.rng.choice(pages(scene))
    target = scene.rng.choice(
        [each for each in scene.rng.choice((pages(scene), leaves(scene))) if each != page] or leaves(scene)
    )
    pointers = {child: place for name in scene.roots for child, place in scene.tree(name).pointers.items()}
    if pages is freelist:
        scene.put(page, target.to_bytes(4, "big"), 8)
    elif page in pointers:
        scene.put(pointers[page][0], target.to_bytes(4, "big"), pointers[page][1])
    else:
        scene.sql(f"PRAGMA writable_schema = ON; UPDATE sqlite_master SET rootpage = {target} WHERE rootpage = {page}")


def stale(pages: Pages, scene: Scene) -> None:
    """As a lost write or a stale WAL leaves it: sound, but from an older state."""
    changed = [page for page in pages(scene) if scene.page(page, scene.older_image) not in (b"", scene.page(page))]
    for page in scene.some(changed):
        scene.put(page, scene.page(page, scene.older_image))


def cycle(scene: Scene) -> None:
    tree = scene.tree("messages")
    for page in (scene.rng.choice(tree.leaves), scene.rng.choice(overflow(scene))):
        parent, offset = tree.pointers[page]
        scene.put(parent, (parent if page in tree.overflow else tree.interior[0]).to_bytes(4, "big"), offset)


def overwritten(length: int, scene: Scene) -> None:
    length = length or scene.page_size
    scene.put(1, scene.rng.choice((bytes(length), scene.rng.randbytes(length))))


def first_page_replaced(scene: Scene) -> None:
    scene.put(1, scene.page(scene.rng.choice(leaves(scene))))


def truncated(scene: Scene) -> None:
    last = scene.rng.choice(sorted(scene.tree("messages").leaves)[-12:])
    del scene.image[(last - 1) * scene.page_size + scene.rng.randrange(scene.page_size // 2, scene.page_size) :]


def all_zeros(scene: Scene) -> None:
    scene.put(1, bytes(len(scene.image)))


def flipped_bits(scene: Scene) -> None:
    rows = [
        extent for name in ("messages", "sessions") for extents in scene.tree(name).rows.values() for extent in extents
    ]
    for page, start, end in scene.rng.sample(rows, 10):
        offset = scene.rng.randrange(start, end)
        scene.put(page, bytes([scene.page(page)[offset] ^ 1 << scene.rng.randrange(8)]), offset)


def the_incident(scene: Scene, *, every_page: bool = False) -> None:
    scene.save()
    incident.damage(scene.store, every_page=every_page)
    scene.image = bytearray(scene.store.read_bytes())


def search_pages(scene: Scene) -> list[int]:
    return [page for name in ("messages_fts_data", "messages_fts_trigram_data") for page in scene.tree(name).pages]


# Sidecars.


def unmerged_wal(scene: Scene) -> None:
    """Never checkpointed, and ending in a large transaction that was never committed."""
    busy = scene.store.with_name("busy.db")
    _copy(scene.history.unmerged, busy, "-wal")
    _copy_in_mid_transaction(busy, scene, "-wal")


def hot_journal(scene: Scene) -> None:
    busy = Path(shutil.copy(scene.history.newest, scene.store.with_name("busy.db")))
    _copy_in_mid_transaction(busy, scene, "-journal")


def damaged_frame(scene: Scene) -> None:
    """In the middle of the WAL, so that SQLite would drop every commit behind it."""
    _copy(scene.history.unmerged, scene.store, "-wal")
    scene.written = True
    log, stride = bytearray(Path(f"{scene.store}-wal").read_bytes()), scene.page_size + 24
    frames = [int.from_bytes(log[at : at + 4], "big") for at in range(32, len(log), stride)]
    rows = set(leaves(scene))
    latest = [at for at, page in enumerate(frames[:-200]) if page in rows and page not in frames[at + 1 :]]
    victim = scene.rng.choice(scene.rng.choice((latest, range(len(frames) // 2))))
    start = 32 + victim * stride + scene.rng.choice((0, 24))
    log[start : 32 + (victim + 1) * stride] = scene.rng.randbytes(32 + (victim + 1) * stride - start)
    Path(f"{scene.store}-wal").write_bytes(log)
    if frames[victim] not in frames[victim + 1 :]:
        scene.put(frames[victim], bytes(scene.page_size))


def foreign_wal(scene: Scene) -> None:
    other = scene.store.with_name("other.db")
    with closing(sqlite3.connect(other, isolation_level=None)) as db:
        db.executescript(f"PRAGMA page_size = {scene.page_size}; PRAGMA journal_mode = WAL; CREATE TABLE cards (title)")
        # With the checkpoint, the WAL has no page 1, and nothing in it tells whose it is.
        db.executescript(
            "INSERT INTO cards VALUES ('one')" + scene.rng.choice(("", "; PRAGMA wal_checkpoint(TRUNCATE)"))
        )
        db.execute("INSERT INTO cards SELECT hex(zeroblob(?))", (scene.rng.choice((20, 9000)),))
        shutil.copy(f"{other}-wal", f"{scene.store}-wal")


def _copy(source: Path, target: Path, sidecar: str) -> None:
    for suffix in ("", sidecar):
        shutil.copy(f"{source}{suffix}", f"{target}{suffix}")


def _copy_in_mid_transaction(busy: Path, scene: Scene, sidecar: str) -> None:
    with closing(sqlite3.connect(busy, isolation_level=None)) as db:
        db.executescript(
            f"PRAGMA journal_mode = {'WAL' if sidecar == '-wal' else 'DELETE'}; PRAGMA cache_size = 5; BEGIN;"
            f"UPDATE messages SET content = 'never committed' WHERE id % 7 = {scene.rng.randrange(7)};"
            "DELETE FROM messages WHERE id % 5 = 0; UPDATE sessions SET model = 'never committed';"
        )
        _copy(busy, scene.store, sidecar)
    scene.written = True


# Logical damage.


def _schema(*scripts: str) -> Callable[[Scene], None]:
    return lambda scene: scene.sql(f"PRAGMA writable_schema = ON; {scene.rng.choice(scripts)}")


def garbled_entry(scene: Scene) -> None:
    name = scene.rng.choice(("messages", "sessions", "idx_messages_session", "state_meta"))
    garble = scene.rng.choice(("substr(sql, 1, 40)", "replace(sql, 'CREATE', 'CRE4TE')", "x'00ff'"))
    scene.sql(f"PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = {garble} WHERE name = '{name}'")


def emptied_index(scene: Scene) -> None:
    name = scene.rng.choice(("messages_fts", "messages_fts_trigram"))
    inline = f"{name}_content" in scene.roots
    scene.sql(f"DELETE FROM {name}" if inline else f"INSERT INTO {name} ({name}) VALUES ('delete-all')")


def detached_index(scene: Scene) -> None:
    drops = "".join(
        f"DROP TRIGGER messages_fts{name}_{event};"
        for name in ("", "_trigram")
        for event in ("insert", "delete", "update")
    )
    edits = (
        "UPDATE messages SET content = 'edited while search was off' WHERE id % 50 = 0; DELETE FROM messages "
        "WHERE id % 70 = 0"
    )
    scene.sql(drops + edits, is_truth=True)


def odd_text(scene: Scene) -> None:
    """Stored through SQL, so it is what the store holds, and no damage."""
    values = (
        "CAST(x'66ff00fe6f6f' AS TEXT)",
        "'a' || char(0) || 'b'",
        "x'00ff10'",
        "'head ' || CAST(zeroblob(900) AS TEXT) || ' tail'",
    )
    row = (
        "INSERT INTO messages (session_id, role, content, timestamp) SELECT id, 'user', {}, started_at "
        "FROM sessions LIMIT 1;"
    )
    scene.sql("".join(map(row.format, values)), is_truth=True)


_PAGES = {
    "root": roots,
    "interior": interior,
    "leaf": leaves,
    "index": index_pages,
    "overflow": overflow,
    "freelist": freelist,
}
_FATES = {
    "zeroed": zeroed,
    "scrambled": scrambled,
    "half written": half_written,
    "swapped": swapped,
    "cross-linked": cross_linked,
}

KINDS = {
    "the incident": Kind(the_incident),
    "the incident, every page": Kind(partial(the_incident, every_page=True)),
    "header overwritten": Kind(partial(overwritten, 100)),
    "magic string lost": Kind(partial(overwritten, 16)),
    "page 1 lost": Kind(partial(overwritten, 0)),
    "page 1 holds another page": Kind(first_page_replaced),
    "first 64 KiB lost": Kind(partial(overwritten, 65536), loses_schema=True),
    **{
        f"{part} {fate}": Kind(partial(happen, pages))
        for part, pages in _PAGES.items()
        for fate, happen in _FATES.items()
    },
    "pointer cycles": Kind(cycle),
    "truncated in mid-page": Kind(truncated),
    "leaf from an older state": Kind(partial(stale, leaves), None),
    "interior from an older state": Kind(partial(stale, lambda scene: scene.tree("messages").interior)),
    "index from an older state": Kind(partial(stale, index_pages)),
    "file of zeros": Kind(all_zeros),
    "flipped bits": Kind(flipped_bits, None, silent=True),
    "search pages scrambled": Kind(partial(scrambled, search_pages), SEARCH_DAMAGED),
    "WAL never checkpointed": Kind(unmerged_wal, HEALTHY),
    "WAL frame damaged": Kind(damaged_frame),
    "WAL of another database": Kind(foreign_wal),
    "hot journal": Kind(hot_journal, HEALTHY),
    "schema row repeated": Kind(
        _schema(
            *(
                f"INSERT INTO sqlite_master SELECT * FROM sqlite_master WHERE name = '{name}'"
                for name in ("messages", "idx_sessions_source")
            )
        )
    ),
    "search schema row repeated": Kind(
        _schema("INSERT INTO sqlite_master SELECT * FROM sqlite_master WHERE name = 'messages_fts'"), SEARCH_DAMAGED
    ),
    "schema row garbled": Kind(garbled_entry, loses_schema=True),
    "shadow tables without their table": Kind(
        _schema(*(f"DELETE FROM sqlite_master WHERE name = 'messages_fts{name}'" for name in ("", "_trigram"))),
        SEARCH_DAMAGED,
    ),
    "search table without its shadows": Kind(
        _schema(*(f"DROP TABLE messages_fts_{name}" for name in ("data", "trigram_idx", "config", "docsize"))),
        SEARCH_DAMAGED,
    ),
    "search index emptied": Kind(emptied_index, SEARCH_DAMAGED),
    "search index detached": Kind(detached_index, SEARCH_DAMAGED),
    "invalid UTF-8 and NUL bytes": Kind(odd_text, HEALTHY),
}
# Whether the probe can tell depends on which row it is, and on whether search has seen all of its text.
KINDS.update({name: KINDS[name]._replace(verdict=None) for name in ("overflow half written", "overflow swapped")})
