"""Whatever changes between the rounds, and whichever piece is lost, the receiver ends up with the sender's tree."""

import os
import random
import shutil
import zlib

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.move import sending
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.move.pieces import BLOCK, PieceWriter
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.move.receiving import Receiver


class Pair:
    """Each piece is made and applied by a new object, as by a new call of the module."""

    def __init__(self, folder):
        self.folder, self.source, self.target = folder, folder / "source", folder / "target"
        self.source.mkdir()

    def sender(self):
        return sending.Sender(str(self.folder / "sent"))

    def receiver(self):
        return Receiver(str(self.folder / "received.json"), {"home": str(self.target)})

    def begin(self):
        paths = sorted([self.source, *self.source.rglob("*")], key=lambda each: each.parts)
        names = (os.path.normpath(f"home/{each.relative_to(self.source)}") for each in paths)
        sources = [{"name": name, "path": str(path), "link": None} for name, path in zip(names, paths)]
        self.sender().begin(sources, self.receiver().piece)

    def piece(self):
        return self.sender().next_piece(self.receiver().piece)

    def round(self):
        self.begin()
        sizes = []
        while not sizes or self.sender().amounts[1]:
            sizes.append(len(piece := self.piece()))
            self.receiver().apply(piece)
        assert self.sender().has_sent_all(self.receiver().piece) and listing(self.target) == listing(self.source)
        return sizes


def listing(top):
    def seen(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode, path.is_file() and (zlib.crc32(path.read_bytes()), path.stat().st_mtime_ns)

    return {path.relative_to(top): seen(path) for path in top.rglob("*")}


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.setattr(sending, "PIECE", 2 * BLOCK)
    return Pair(tmp_path)


def change(top, rng):
    path = rng.choice([top, *(each for each in top.iterdir() if each.is_dir() and not each.is_symlink())])
    path /= rng.choice("abc")
    kind = rng.choice(["edit", "edit", "file", "folder", "link", "gone"])
    if kind == "edit" and path.is_file() and not path.is_symlink():
        with path.open("r+b") as file:
            file.seek(rng.randrange(4 * BLOCK))
            file.write(rng.randbytes(9)) if rng.random() < 0.7 else file.truncate()
        return
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    if kind in ("file", "edit"):
        path.write_bytes(rng.randbytes(rng.choice([0, 1, BLOCK, 5 * BLOCK + 7])))
        path.chmod(rng.choice([0o600, 0o755]))
    elif kind == "folder":
        path.mkdir()
    elif kind == "link":
        path.symlink_to("/nowhere")


@pytest.mark.parametrize("seed", range(8))
def test_any_changes_and_any_lost_piece(pair, seed):
    rng = random.Random(seed)
    for _ in range(5):
        for _ in range(6):
            change(pair.source, rng)
        pair.begin()
        for _ in range(rng.randrange(4)):
            piece = pair.piece()
            change(pair.source, rng)
            for _ in range(rng.randrange(3)):
                pair.receiver().apply(piece)
        pair.round()


def test_pieces_are_bounded_and_only_changed_blocks_are_sent_again(pair):
    store = pair.source / "state.db"
    store.write_bytes(random.Random(0).randbytes(20 * BLOCK))
    assert max(pair.round()) < 4 * BLOCK
    before = store.stat()
    with store.open("r+b") as file:
        file.seek(7 * BLOCK)
        file.write(b"changed")
    os.utime(store, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert BLOCK < sum(pair.round()) < 2 * BLOCK


def test_a_copy_that_was_spoiled_is_noticed_and_sent_anew(pair):
    (pair.source / "state.db").write_bytes(bytes(3 * BLOCK))
    pair.round()
    (pair.target / "state.db").write_bytes(b"x" * 3 * BLOCK)
    with pytest.raises(StatedbError, match="does not match its checksum"):
        pair.round()
    pair.round()


def test_a_piece_that_is_cut_short_is_refused(pair):
    (pair.source / "state.db").write_bytes(random.Random(0).randbytes(BLOCK))
    pair.begin()
    for length in (10, -BLOCK // 2):
        with pytest.raises(StatedbError, match="did not arrive as it was sent"):
            pair.receiver().apply(pair.piece()[:length])
    pair.round()


@pytest.mark.parametrize("name", ["home/../out/file", "other/file", "home/link/file"])
def test_nothing_is_written_outside_the_folder(pair, tmp_path, name):
    (tmp_path / "out").mkdir()
    link = {"name": "home/link", "kind": "link", "link": str(tmp_path / "out")}
    head = {"piece": "1", "after": "", "is_last": True, "changes": [link, {"name": name, "kind": "file", "blocks": []}]}
    with pytest.raises(StatedbError):
        pair.receiver().apply(PieceWriter().finish(head))
    assert not list((tmp_path / "out").iterdir())
