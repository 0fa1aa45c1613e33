"""What a recovery tells the operator: while it runs, and in its report."""

import json
import re
import shlex
import shutil
import time
from datetime import datetime, timezone

from tests.support.host import Host, ansible
from tests.support.reports import Page
from tests.support.stores import column, destroy, query, rows_on, run_sql, tree
from tests.support.watchdog import append, log_line

TABLE = "<script>alert(1)</script> | *x* [a](b) {{ 7 * 7 }}"


def moment(seconds):
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M:%S}"


def test_the_report_tells_the_story_without_a_word_of_conversation(host, inline):
    run_sql(host.store, f'CREATE TABLE "{TABLE}" (note); INSERT INTO "{TABLE}" VALUES (zeroblob(0))')
    shutil.copy(inline.older, host.home / "state.db.bak-<b>")
    logged = time.time() - 3600
    secret = "Session DB append_message failed: database disk image is malformed, near my password"
    append(host.home / "logs" / "errors.log", log_line(secret, at=logged) + log_line("nothing of note"))
    messages = tree(host.store, "messages")
    page = messages.leaves[-3]
    ids = rows_on(messages, page)
    ((first, last),) = query(
        host.store, "SELECT min(timestamp), max(timestamp) FROM messages WHERE id BETWEEN ? AND ?", ids[0], ids[-1]
    )
    destroy(host.store, [page])
    host.start()

    run = host.play("recover", statedb_accept_loss=True)

    assert run.returncode == 0, run.stdout
    (path,) = host.outside.glob("reports/one/*.html")
    html, markdown = Page(path), path.with_suffix(".md").read_text()
    report = json.loads(path.with_suffix(".json").read_text())
    assert str(path) in run.stdout and html.is_self_contained
    assert TABLE in html.text and "state.db.bak-<b>" in html.text
    assert r"\<script\>alert(1)\</script\> \| \*x\* \[a\](b) {{ 7 \* 7 }}" in markdown
    for text in (html.text, markdown):
        events = [moment(logged), "An attempt at repair left", "Captured", "Began to stop", "Started Hermes", "Ended"]
        assert re.search(".*".join(events), text, re.DOTALL)
        assert f"from {moment(first)} until {moment(last)} UTC" in text and ", ".join(map(str, ids)) in text
        assert f"{report['incident']['downtime_seconds']:.1f} s" in text
        assert all(words in text for words in (*report["checks_passed"], "ancestor", "replaced", "From source 1"))
    texts = "SELECT substr(content, 1, 20) FROM messages WHERE length(content) > 20 UNION SELECT title FROM sessions"
    said = html.text + markdown + json.dumps(report) + run.stdout
    assert not [text for text in ("my password", *column(inline.newest, texts)) if text and text in said]

    assert report["cause"]["signature"] and report["why"][0].startswith("Cause: ")
    assert all(line in text for line in report["why"] for text in (html.text, markdown, run.stdout))

    drawn = report["page_map"]
    assert (drawn["pages_per_cell"], drawn["damaged"]) == (1, [page - 1]) and f"Damaged: page {page:,}" in html.text
    assert {drawn["owners"][drawn["cells"][number - 1]] for number in messages.pages} == {"messages"}

    command = markdown.rpartition("How to roll back")[2].strip().splitlines()[-1]
    undone = ansible(*shlex.split(command), "-e", "statedb_accept_loss=true")
    assert undone.returncode == 0 and "Undone: " in undone.stdout, undone.stdout
    assert len(list(host.outside.glob("reports/one/*.html"))) == 2


def test_a_long_step_shows_how_far_it_is(host):
    host.damage_unseen()
    host.start()
    host.stop_command = f"sleep 14; {host.stop_command}"
    run = host.play("recover")
    assert run.returncode == 0 and re.search(r"one: 0:\d\d stopping Hermes\n.*Recovered: ", run.stdout, re.DOTALL)
    host.assert_no_commit_lost()


def test_the_command_to_roll_back_names_its_store_and_runs_no_template_of_the_hosts(host):
    profile = host.home / "profiles" / "{{ 6 * 7 }}'é"
    profile.mkdir(parents=True)
    with Host(shutil.copy(host.store, profile / "state.db").parent) as named:
        named.damage_unseen()
    assert host.play("recover").returncode == 0
    (path,) = host.outside.glob("reports/one/*.md")
    undone = ansible(*shlex.split(path.read_text().splitlines()[-1]))
    assert undone.returncode == 0 and f"Undone: {profile}/state.db" in undone.stdout, undone.stdout
