"""The likely causes of damage, what incidents share, and how both are told."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import advisories
from ansible_collections.hermes_ops.statedb.plugins.module_utils.diagnosis import suspects, telling

from testbed.hermes import REPO

THEN = 1_700_000_000
DAY = 86400


def event(kind, after=30, subject=""):
    return {"at": THEN + after, "kind": kind, "subject": subject, "message": f"{kind} happened"}


def cause(signature, *events, checks=(), days_ago=0, **more):
    shift = days_ago * DAY
    found = {
        "signature": signature,
        "foreign_kind": None,
        "pages": [7],
        "seen": ["Page 7 is odd."],
        "tables": [],
        "last_sound_at": THEN - shift,
        "first_damaged_at": THEN + 600 - shift,
        "not_read": [],
        "repeats": [],
        "events": [{**each, "at": each["at"] - shift} for each in events],
        **more,
    }
    return {**found, "likely": suspects.likely(found, [{"check": each, "message": each} for each in checks])}


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (cause("zeroed_pages", event("unclean_reboot")), ["went down"]),
        (cause("zeroed_pages", event("killed"), event("io_error", subject="sda")), ["is failing", "was killed"]),
        (cause("unreadable_sectors"), ["is failing"]),
        (cause("truncated", event("disk_full", -900)), ["ran full"]),
        (cause("flipped_bits"), ["faulty memory"]),
        (cause("flipped_bits", event("io_error", subject="sda")), ["is failing", "faulty memory"]),
        (cause("foreign_bytes", event("new_holder", subject="tee")), ["by mistake", "another program"]),
        (cause("foreign_wal", event("killed")), ["without its own WAL", "was killed"]),
        (cause("deleted_files", event("upgrade"), checks=["lost_locks"]), ["lost its locks", "removed", "upgrade"]),
        (cause("search_only", event("upgrade"), checks=["search_sqlite"]), ["another SQLite", "upgrade"]),
        (cause("stale_page", event("oom_kill", subject="hermes"), checks=["wal_reset_bug"]), ["memory", "exposed"]),
        (cause("misplaced_page", checks=["filesystem"]), ["filesystem"]),
    ],
)
def test_causes_in_order(found, expected):
    assert len(found["likely"]) == len(expected)
    for suspect, words in zip(found["likely"], expected, strict=True):
        assert words in suspect["cause"]
        assert suspect["evidence"]
        assert suspect["prevention"]


@pytest.mark.parametrize(
    "found",
    [
        cause("zeroed_pages"),
        cause("zeroed_pages", event("reboot"), event("other_disk"), event("complaint"), event("upgrade")),
        cause("zeroed_pages", event("unclean_reboot", -900), event("killed", 800)),
        cause("zeroed_pages", event("oom_kill", subject="chrome"), event("io_error", subject="Hermes")),
        cause("zeroed_pages", event("new_holder", subject="Hermes' gateway (user agent)")),
        cause("zeroed_pages", checks=["wal_reset_bug", "stop_timeout"]),
        cause("unknown", event("killed"), event("upgrade"), checks=["wal_reset_bug"]),
    ],
)
def test_no_cause_is_guessed(found):
    assert found["likely"] == []
    assert telling.one_line(found).endswith("What did it is not known.")


def test_a_short_stop_timeout_supports_a_kill():
    (suspect,) = cause("stale_page", event("killed"), checks=["stop_timeout"])["likely"]
    assert suspect["evidence"] == ["at 2023-11-14 22:13:50 UTC, killed happened", "stop_timeout"]


def test_what_incidents_share():
    alike = ("foreign_bytes", event("new_holder", subject="rsync"))
    facts = {"tables": ["messages"], "foreign_kind": "tls"}
    earlier = [cause(*alike, days_ago=3, **facts), cause(*alike, days_ago=6, **facts), cause("unknown", days_ago=9.5)]
    first, *shared = suspects.repeats(cause(*alike, **facts), earlier)
    assert first == "This store has had 3 earlier incidents, the last one 3 days before this."
    assert len(shared) == 6
    for words in ("foreign_bytes", "TLS", "a new holder", "holder rsync", "table messages", "about 22:18 UTC"):
        assert any(each.startswith("2 of them") and words in each for each in shared), words


def test_incidents_that_share_nothing():
    assert suspects.repeats(cause("unknown"), []) == []
    earlier = [cause("unknown", days_ago=0.01), cause("truncated", last_sound_at=None, first_damaged_at=None)]
    assert suspects.repeats(cause("unknown"), earlier)[1:] == ["Nothing was found that they share with this one."]


def test_the_text_keeps_what_was_seen_apart():
    found = cause("foreign_bytes", event("reboot", -99), foreign_kind="log", not_read=["x\n\x1b[2J"])
    assert telling.lines(found)[:10] == [
        "Cause: the store was overwritten with a log line (foreign_bytes).",
        "  Seen in the files:",
        "    Page 7 is odd.",
        "  When:",
        "    Between 2023-11-14 22:13:20 UTC and 2023-11-14 22:23:20 UTC, which is 10 min.",
        "  What else happened then:",
        "    2023-11-14 22:11:41 UTC (before the damage): reboot happened",
        "  Could not be read:",
        "    x\\n\\x1b[2J",
        "  Likely causes (inferred, the likeliest first):",
    ]


@pytest.mark.parametrize("sound", [None, THEN])
@pytest.mark.parametrize("damaged", [None, THEN + 600])
def test_either_time_may_be_unknown(sound, damaged):
    text = "\n".join(
        telling.lines(cause("truncated", event("disk_full"), last_sound_at=sound, first_damaged_at=damaged))
    )
    assert ("22:13:20" in text, "22:23:20" in text) == (bool(sound), bool(damaged))
    assert "To prevent it: Free some space" in text


def test_the_rules_name_what_exists_and_the_manual_has_each_name():
    manual = (REPO / "docs/reference/causes.md").read_text()
    assert [name for name in (*telling.KINDS, *telling.SIGNATURES) if f"`{name}`" not in manual] == []
    for culprit in suspects.CULPRITS:
        assert set(culprit.advisories) <= set(advisories.NAMES)


def test_a_stray_write_cites_the_holder_that_had_lost_its_locks():
    found = cause("foreign_bytes", event("lost_locks", subject="export.py"))["likely"][0]
    assert "by mistake" in found["cause"]
    assert any("lost_locks happened" in each for each in found["evidence"])
