"""The cause on an incident's page, the date of an old outcome, and the warnings on the fleet's page."""

import json
import re
from datetime import datetime, timezone

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import advisories
from ansible_collections.hermes_ops.statedb.plugins.module_utils.diagnosis import telling
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.reports import fleet, saving
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.results import recovery
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.results.told import Given

from tests.support.reports import Page

NOON = datetime(2026, 3, 1, 12, tzinfo=timezone.utc).timestamp()
NASTY = "</pre><script>alert(1)</script> | *x* {{ 7 * 7 }}"
CAUSE = {
    "signature": "zeroed_pages",
    "foreign_kind": None,
    "pages": [7],
    "tables": ["messages"],
    "seen": [f"Page 7 has only zeros. {NASTY}"],
    "last_sound_at": NOON - 600,
    "first_damaged_at": NOON - 60,
    "events": [
        {"at": NOON - 30, "kind": "new_holder", "subject": "", "message": "Too late"},
        {"at": NOON - 300, "kind": "reboot", "subject": "", "message": f"In time {NASTY}\n# Recovered"},
        {"at": NOON - 900, "kind": "upgrade", "subject": "", "message": "Too early"},
    ],
    "not_read": [f"The kernel's log {NASTY}"],
    "likely": [{"cause": f"a power cut {NASTY}", "evidence": [f"A reboot {NASTY}"], "prevention": f"A UPS {NASTY}"}],
    "repeats": [f"Twice after a reboot {NASTY}"],
}


def answer(cause=None, **journal):
    steps = [{"step": "capture", "at": "2026-03-01T12:00:00+00:00"}, {"step": "end", "at": "2026-03-01T12:00:09+00:00"}]
    result = {
        "incident": "one",
        "outcome": "recovered",
        "verdict": "damaged",
        "summary": ["Recovered: /h/state.db (verdict: damaged).", "Recovered: 410 messages"],
        "path": "/h/state.db",
        "home": "/h",
        "profile": "default",
        "folder": "/h/one",
        "kept": {},
        "report": {"incident": {"operation": "recover", "message": "Done.", "steps": steps, **journal}},
    }
    return {**result, "diagnosis": cause} if cause else result


def saved(result, folder):
    assert saving.incident(result, "web", "undo", str(folder)).startswith("Report on this workstation")
    return Page(folder / "one.html"), (folder / "one.md").read_text(), json.loads((folder / "one.json").read_text())


def kinds(page):
    return re.findall(r'<li class="is-([^"]*)"', page.source)


def test_every_report_has_the_commands_text_and_a_hosts_text_stays_text(tmp_path):
    page, markdown, report = saved(answer(CAUSE), tmp_path)
    lines = telling.lines(CAUSE)
    assert (report["cause"], report["why"]) == (CAUSE, lines)
    assert "\n".join(lines) in page.text and "".join(f"    {line}\n" for line in lines) in markdown
    assert page.is_self_contained and page.text.count(NASTY) == 14
    assert not [line for line in markdown.splitlines() if "<script>" in line and not line.startswith("    ")]
    assert "\n# Recovered" not in markdown


def test_the_timeline_has_each_event_on_its_side_of_the_window_and_no_inference(tmp_path):
    page, markdown, _ = saved(answer(CAUSE), tmp_path)
    assert kinds(page) == ["event", "sound", "window within undated", "event within", "damaged", "event", *["step"] * 2]
    order = "Too early.*11:50:00.*Last seen sound.*9 min.*In time.*11:59:00.*First seen damaged.*Too late.*Captured"
    assert all(re.search(order, text, re.DOTALL) for text in (page.text, markdown))
    parts = dict(re.findall(r'<section class="(\w+)">(.*?)</section>', page.source, re.DOTALL))
    assert [name for name, part in parts.items() if "power cut" in part] == ["inferred"]
    assert "The kernel" in parts["unread"] and "only zeros" in parts["seen"]


@pytest.mark.parametrize(
    ("sound", "damaged", "within", "words"),
    [
        (None, NOON - 60, 2, "Nothing shows when it was last sound"),
        (NOON - 600, None, 2, "Nothing shows when the damage was first seen"),
        (None, None, 3, "unknown length"),
        (NOON + 600, NOON - 60, 0, "the clock was set back"),
    ],
)
def test_a_window_may_lack_a_bound(tmp_path, sound, damaged, within, words):
    page, markdown, _ = saved(answer({**CAUSE, "last_sound_at": sound, "first_damaged_at": damaged}), tmp_path)
    assert kinds(page).count("event within") == within and kinds(page)[-2:] == ["step"] * 2
    assert words in page.text and words in markdown and "1970" not in page.text


def test_an_early_sign_that_the_cause_has_too_is_shown_once(tmp_path):
    event = {"at": NOON - 30, "kind": "repair", "subject": "", "message": "A repair left old.bak"}
    prelude = [{"at": NOON - 30, "kind": "artefact", "what": "old.bak"}]
    assert kinds(saved(answer({**CAUSE, "events": [event]}, prelude=prelude), tmp_path)[0]).count("event") == 1


def test_a_report_without_a_cause_has_its_steps_and_its_date(tmp_path):
    page, markdown, report = saved(answer(), tmp_path)
    assert kinds(page) == ["step"] * 2 and "cause" not in report
    assert all("Why it broke" not in text and "2026-03-01 12:00:09 UTC" in text for text in (page.text, markdown))


@pytest.mark.parametrize("is_a_preview", [False, True])
@pytest.mark.parametrize("unattended", [False, True])
def test_each_line_of_an_old_outcome_has_its_date_and_the_plan_comes_last(tmp_path, is_a_preview, unattended):
    store = {"latest": [answer(unattended=unattended)], "plan_lines": ["It is damaged."], "action": "refuse"}
    store.update(notes=[], refusals=[], refusal_codes=[], database="state.db", files=[])
    checked = {"report_dir": str(tmp_path), "again": "play", "command": "play", "hint": None, "post_start_tasks": None}
    found = {"stores": [store], "homes": [], "problem": None, "not_checked": []}
    lines = recovery.plan(Given("web", is_a_preview, {"checked": checked, "results": {"as_login": found}})).lines
    assert [line.split()[:4] for line in lines if "Recovered" in line] == [
        ["2026-03-01", "12:00:09", "UTC", "Recovered:"]
    ] * 2
    assert lines[-1] == "It is damaged."


@pytest.mark.parametrize("check", advisories.WARNINGS)
def test_a_warning_stands_in_its_stores_row_and_counts_as_something_to_attend_to(tmp_path, check):
    def host(*found):
        row = {
            **fleet.without_store("healthy"),
            "advisories": [{"check": name, "message": text} for name, text in found],
        }
        return {"rows": [row], "databases": [], "command": "play", "hint": None}

    report = fleet.compile_report({"calm": host(("wal_reset_bug", "An old SQLite")), "warned": host((check, NASTY))})
    saving.fleet(report, str(tmp_path))
    page = Page(tmp_path / "health.html")
    order = ["1 to attend to", "with a warning", "warned", advisories.WARNINGS[check], NASTY, "calm", "An old SQLite"]
    assert re.search(".*".join(map(re.escape, order)), page.text, re.DOTALL) and page.is_self_contained
    assert fleet.as_lines(report, None)[-2:] == ["Note for calm: An old SQLite.", f"Warning for warned: {NASTY}."]
