"""Archiving, and bringing a conversation back: what each trial begins with, and what must hold after it."""

from __future__ import annotations

import tempfile

from tests.support.archiving import add_ended, archives_of, sessions, whole
from tests.support.host import Host


def with_old_conversations(host: Host) -> None:
    add_ended(host.store, "ancient", 3)
    host.ancient = {name: whole(host.store, name) for name in sessions(host.store) if name.startswith("ancient")}


def check(host: Host, *, is_finished: bool) -> None:
    """Each conversation is whole, in the store or in an archive. No run leaves a second archive of it."""
    there, archives = sessions(host.store) & host.ancient.keys(), archives_of(host.store)
    found = {name: whole(host.store, name) for name in there}
    assert len(archives) <= 1
    for archive in archives:
        with tempfile.TemporaryDirectory() as scratch:
            unpacked = archive.unpacked(scratch)
            found = {**{name: whole(unpacked, name) for name in host.ancient}, **found}
    assert found == host.ancient, "a conversation is in neither the store nor an archive"
    assert not is_finished or there == getattr(host, "brought_back", set())
