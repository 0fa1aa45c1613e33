import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile import record

HUGE_TEXT = b"\xff" * 9


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\x01",
        b"\x09\x01",
        b"\x02\x0a",
        b"\x02\x01",
        b"\x02\x00extra",
        b"\x03\x81",
        b"\x02\x07abc",
        b"\x0b" + HUGE_TEXT + b"\x07" + bytes(8),
    ],
)
def test_bytes_that_sqlite_cannot_have_written(payload):
    with pytest.raises(record.MalformedRecord):
        record.decode(payload, "utf-8")


def test_a_torn_record_keeps_its_start_and_what_its_header_holds():
    payload = b"\x05\x01\x19\x07\x09" + b"\x2a" + "héllo".encode() + bytes(8)
    values = record.decode_torn(payload[:8], len(payload), "utf-8")
    assert values == [42, "h", record.UNKNOWN, 1] and [record.is_lost(value) for value in values] == [
        False,
        True,
        True,
        False,
    ]
