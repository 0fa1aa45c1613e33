"""The quick ways to sum and to compare pages give what the plain ways give."""

import random
import shutil
import struct

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.pages import PageFile
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.wal import checksums


def plain_checksum(block, seed, order):
    first, second = struct.unpack(">II", seed)
    for one, other in struct.iter_unpack(f"{order}II", block):
        first = (first + one + second) % 2**32
        second = (second + other + first) % 2**32
    return struct.pack(">II", first, second)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("length", [24, 520, 4104])
def test_checksums_of_many_frames_at_once(order, length):
    rng = random.Random(length)
    blocks = [b"\xff" * length, bytes(length), *(rng.randbytes(length) for _ in range(5))]
    seeds = [b"\xff" * 8, *(rng.randbytes(8) for _ in range(6))]
    expected = b"".join(plain_checksum(block, seed, order) for block, seed in zip(blocks, seeds))
    assert checksums(b"".join(blocks), length, b"".join(seeds), order) == expected


def test_unlike_pages(inline, tmp_path):
    cut = shutil.copy(inline.newest, tmp_path / "cut.db")
    with cut.open("r+b") as file:
        file.seek(300_000)
        file.write(b"altered")
        file.truncate(cut.stat().st_size - 5000)
    for other in (inline.older, inline.unmerged, cut):
        for pair in ((inline.newest, other), (other, inline.older)):
            with PageFile(str(pair[0])) as ours, PageFile(str(pair[1])) as theirs:
                numbers = range(1, max(ours.count, theirs.count) + 1)
                assert list(ours.unlike(theirs)) == [each for each in numbers if ours.page(each) != theirs.page(each)]
