"""The bytes that pass between the hosts. A piece is a line of JSON and then the blocks that it names, compressed."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterable

from ...errors import StatedbError
from ...host import records
from .formats import PieceHead

BLOCK = 1 << 16


def hash_of(block: bytes) -> str:
    return hashlib.sha256(block).hexdigest()[:32]


def digest_of(hashes: Iterable[str]) -> str:
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


class PieceWriter:
    def __init__(self) -> None:
        self._compressor, self._packed = zlib.compressobj(1), bytearray()
        self.size = 0

    @property
    def packed_size(self) -> int:
        return len(self._packed)

    def add(self, block: bytes) -> None:
        self._packed += self._compressor.compress(block)
        self.size += len(block)

    def finish(self, head: PieceHead) -> bytes:
        return zlib.compress(json.dumps(head).encode(), 1) + self._packed + self._compressor.flush()


class PieceReader:
    def __init__(self, piece: bytes) -> None:
        first = zlib.decompressobj()
        try:
            self.head: PieceHead = json.loads(first.decompress(piece))
        except (zlib.error, ValueError):
            raise garbled("a piece cannot be read") from None
        if not records.fits(self.head, PieceHead):
            raise garbled("a piece cannot be read")
        self._rest, self._at, self._tail = memoryview(first.unused_data), 0, b""
        self._decompressor = zlib.decompressobj()

    def read(self, length: int) -> bytes:
        block = b""
        while len(block) < length:
            if not self._tail:
                self._tail, self._at = bytes(self._rest[self._at : self._at + BLOCK]), self._at + BLOCK
            had_input = bool(self._tail)
            try:
                more = self._decompressor.decompress(self._tail, length - len(block))
            except zlib.error:
                raise garbled("a piece cannot be read") from None
            if not more and (self._decompressor.eof or not had_input):
                raise garbled("a piece is cut short")
            block, self._tail = block + more, self._decompressor.unconsumed_tail
        return block


def garbled(what: str) -> StatedbError:
    return StatedbError(
        f"The copy did not arrive as it was sent: {what}. Run this again. If it comes again, check the disks and the "
        "memory of both hosts.",
        code="bad_checksum",
    )
