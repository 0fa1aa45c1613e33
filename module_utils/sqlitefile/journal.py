"""The rollback journal: the pages as they were before an unfinished transaction."""

from __future__ import annotations

import os
import struct

from .btree import u32
from .header import PAGE_SIZES
from .wal import Overlay

_MAGIC = bytes.fromhex("d9d505f920a163d7")
_HEADER = struct.Struct(">8sIIIII")


def read(fd: int) -> Overlay:
    """The pages that undo the transaction. A journal that is not hot gives an empty overlay."""
    overlay = Overlay()
    length = os.fstat(fd).st_size
    at = sector = 0
    while at + _HEADER.size <= length:
        magic, count, nonce, page_count, *geometry = _HEADER.unpack(os.pread(fd, _HEADER.size, at))
        if magic != _MAGIC:
            break
        if not sector:
            sector, page_size = geometry
            if page_size not in PAGE_SIZES or not 32 <= sector <= 65536:
                break
            overlay.page_size, overlay.page_count = page_size, page_count
        at += sector
        stride = overlay.page_size + 8
        for _ in range(min(count, (length - at) // stride)):
            entry = os.pread(fd, stride, at)
            sampled = entry[4:-4][overlay.page_size - 200 : 0 : -200]
            if not u32(entry, 0) or (nonce + sum(sampled)) & 0xFFFFFFFF != u32(entry, stride - 4):
                return overlay
            overlay.offsets.setdefault(u32(entry, 0), at + 4)
            at += stride
        at += -at % sector
    return overlay
