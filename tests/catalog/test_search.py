"""Finding conversations in a store and in all its points."""

import json
import random
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import archives, unpack
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.increments import parts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.search import find, summary
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.search.words import Words, said_in
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Busy
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import capture

from testbed.host_state import snapshots_of
from tests.support.conversations import begin_anew, delete, leaves_with, save, say
from tests.support.increments import files_of, increment
from tests.support.snapshots import store_at
from tests.support.stores import column, destroy, digests, query, run_sql, statedb, tree


def search(store, *words):
    return find.find(store_at(store), words, deleted=not words, as_command=lambda step: json.dumps(step["options"]))


def found(store, *words):
    result = search(store, *words)
    assert result["not_checked"] == []
    return {each["id"]: each for each in result["conversations"]}


def restored_text(entry, folder):
    options = json.loads(entry["restore"])
    path = unpack.unpack(options["restore_from"], str(folder), [options["sessions"]]).path
    return column(path, "SELECT content FROM messages ORDER BY id")


@pytest.fixture
def unpacked(monkeypatch):
    names, fetch = [], archives.fetch
    monkeypatch.setattr(archives, "fetch", lambda name, scratch: names.append(Path(name)) or fetch(name, scratch))
    return names


@pytest.mark.parametrize(
    ("stored", "typed", "is_found"),
    [
        *((f"a {each} b", each, True) for each in ('"', "'", "%", "_", "*", "NEAR(", "-x", "\\", "{{", "a.b", "[x]")),
        *(("plain words", each, False) for each in ("pl_in", "pl%", "pla*", "plain OR other", "p.ain", '"plain"')),
        ("Die STRASSE", "straße", True),
        ("ΟΔΟΣ", "οδος", True),
        ("İSTANBUL IRMAK", "istanbul \u0131rmak", True),
        ("cafe\u0301", "CAFÉ", True),
        ("明天去北京开会", "北京", True),
        ("\0json:" + json.dumps([{"type": "text", "text": 'Über "北京"\nnext'}]), 'über "北京" next', True),
        ("\0json:" + json.dumps([{"type": "text", "text": "a\nb"}]), "nb", False),
        (
            "\0json:" + json.dumps([{"type": "image_url", "image_url": {"url": "data:image/png;base64,cat"}}]),
            "cat",
            False,
        ),
        (json.dumps({"output": "Grüße"}), "grüße", True),
        ("\0json:[cut short", "short", True),
        (b"not \xff text", "text", True),
    ],
)
def test_words_are_text(stored, typed, is_found):
    words = Words([typed])
    assert (words.within(said_in(stored)) == words.all) is is_found


def test_a_tool_call_is_searched_by_its_name_and_its_arguments():
    call = {"id": "call_1", "type": "function", "function": {"name": "shell", "arguments": json.dumps({"run": "été"})}}
    assert said_in(json.dumps([call]), is_json=True).split() == ["shell", "été"]


def test_an_excerpt_is_one_short_harmless_line_around_the_word():
    excerpt = Words(["needle"]).excerpt("ß" * 500 + "\x1b[2J\r\nNeedle\u202e" + "z" * 500)
    assert excerpt.isprintable() and "\\x1b[2J Needle\\u202e" in excerpt and len(excerpt) < 150


def test_what_lived_for_a_minute_or_was_edited_away_is_found_and_comes_back(chats, tmp_path):
    say(chats, "edited", "the code is tangerine", "and so on", title="First Name")
    increment(chats)
    say(chats, "brief", "a zebra", "in Zürich", title="Short \x1b[31mvisit")
    increment(chats)
    # The new conversation gets the rowid of the deleted one.
    delete(chats, "brief")
    say(chats, "next", "a zebra")
    run_sql(chats, "UPDATE messages SET content = 'the code is gone' WHERE content GLOB '*tangerine'")
    say(chats, "edited", title="Second")
    increment(chats)
    say(chats, "unsaved", "ZEBRA")
    before = digests(tmp_path)

    (brief,) = found(chats).values()
    assert (brief["id"], brief["title"], brief["messages"]) == ("brief", "Short \x1b[31mvisit", 2)
    assert (brief["started_at"], brief["last_message_at"], brief["in_store"]) == (1.7e9, 1.8e9, False)
    assert list(found(chats, "zebra")) == ["brief", "unsaved", "next"]
    assert list(found(chats, "zebra", "ZÜRICH visit")) == list(found(chats, "brief")) == ["brief"]
    assert found(chats, "zebra", "tangerine") == found(chats, "brie") == found(chats, "tangerine", "second") == {}
    assert found(chats, "zebra")["unsaved"]["restore"] is None
    (edited,) = found(chats, "tangerine", "first").values()
    assert (edited["in_store"], edited["words_in_store"], edited["excerpt"]) == (True, False, "the code is tangerine")
    assert digests(tmp_path) == before
    assert restored_text(brief, tmp_path) == ["a zebra", "in Zürich"]
    assert restored_text(edited, tmp_path) == ["the code is tangerine", "and so on"]


def test_a_snapshot_is_unpacked_only_if_it_may_have_something_of_its_own(chats, unpacked):
    first = save(chats)
    increment(chats)
    say(chats, "old-1", "before")
    save(chats)
    say(chats, "old-1", "after")
    say(chats, "new", "after")
    run_sql(chats, "UPDATE sessions SET message_count = 22 WHERE id = 'old-1'")
    increment(chats)
    assert list(found(chats, "before", "after")) == ["old-1"] and unpacked == [first]

    say(chats, "fleeting", "only in a snapshot")
    save(chats)
    delete(chats, "fleeting")
    increment(chats)
    say(chats, "new", title="Mayfly")
    save(chats)
    say(chats, "new", title="Lasting")
    increment(chats)
    assert list(found(chats)) == ["fleeting"] and list(found(chats, "mayfly")) == ["new"]


def test_snapshots_alone_are_searched_across_a_store_that_was_replaced(chats, tmp_path):
    save(chats)
    delete(chats, "old-1")
    last = save(chats, "lean")
    chats.unlink()
    result = search(chats)
    assert result["total"] == 20 and "missing or empty" in result["notes"][0]
    assert result["conversations"][-1]["id"] == "old-1"
    chats.touch()
    begin_anew(chats)
    say(chats, "other", "ladder")
    save(chats)
    entries = found(chats, "ladder")
    assert len(entries) == 21 and entries["old-2"]["last_point"]["name"] == str(last)
    assert len(restored_text(entries["old-1"], tmp_path)) == 20


@pytest.mark.parametrize("state", [parts.MIXED, parts.DAMAGED])
def test_a_point_that_has_half_a_deletion_is_passed_over(chats, tmp_path, state):
    increment(chats)
    run_sql(chats, "DELETE FROM messages WHERE session_id = 'old-3' AND id % 2")
    say(chats, "old-4", "the last words")
    taken = increment(chats)["increment"]
    delete(chats, "old-[34]")
    increment(chats)
    (part,) = (each for each in parts.in_folder(str(Path(taken).parent)) if each.path == taken)
    parts.write(
        str(tmp_path / "draft"), [each.replace(b'"exact"', json.dumps(state).encode()) for each in part.lines()]
    )
    Path(taken).unlink()
    parts.publish(str(tmp_path / "draft"), str(Path(taken).parent), part.first, part.last, part.taken_at)
    entries = found(chats)
    assert [len(restored_text(entries[name], tmp_path)) for name in ("old-3", "old-4")] == [20, 21]


def test_a_spoiled_file_is_named_and_what_lies_behind_it_is_still_found(chats, tmp_path):
    for name in ("early", "spoiled", "late"):
        say(chats, name, f"{name} word")
        increment(chats)
    delete(chats, "[els]*")
    files_of(chats)[1].write_bytes(b"garbage")
    result = search(chats, "word")
    entries = {each["id"]: each for each in result["conversations"]}
    assert [files_of(chats)[1].name in each for each in result["not_checked"]] == [True]
    assert entries.keys() == {"early", "late"} and restored_text(entries["early"], tmp_path) == ["early word"]
    assert entries["late"]["restore"] is None and "altered" in entries["late"]["last_point"]["problem"]
    next(snapshots_of(chats.parent).glob("*.gz")).write_bytes(b"garbage")
    lines = summary.lines(search(chats, "absent"), deleted=False)
    assert "not complete" in lines[0] and any("does not match its checksum" in each for each in lines)


def test_damage_is_never_taken_for_a_deletion(chats):
    increment(chats)
    delete(chats, "old-1")
    say(chats, "unsaved", "a zebra")
    messages, sessions = tree(chats, "messages"), tree(chats, "sessions").leaves
    index = column(chats, "SELECT rootpage FROM sqlite_master WHERE name = 'sqlite_autoindex_sessions_1'")
    root = column(chats, "SELECT rootpage FROM sqlite_master WHERE name = 'messages'")
    assert root[0] not in messages.leaves
    destroy(chats, [*leaves_with(chats, "old-2 turn 5"), *sessions, *root])
    result = search(chats)
    assert [each["id"] for each in result["conversations"]] == ["old-1"] and "19 conv" in result["not_checked"][-1]
    (unsaved,) = search(chats, "zebra")["conversations"]
    assert (unsaved["id"], unsaved["in_store"]) == ("unsaved", None)
    destroy(chats, index)
    assert search(chats)["conversations"] == []
    chats.write_bytes(b"no database" * 1000)
    assert search(chats)["conversations"] == [] and search(chats)["not_checked"]
    assert [each["in_store"] for each in search(chats, "old-2 turn")["conversations"]] == [None]


def test_rows_in_the_wal_are_found_and_a_store_that_keeps_changing_is_copied(chats, monkeypatch):
    with closing(sqlite3.connect(chats)) as holder:
        holder.execute("SELECT count(*) FROM sessions")
        say(chats, "recent", "a zebra")
        assert b"a zebra" not in chats.read_bytes() and list(found(chats, "zebra")) == ["recent"]

        def interrupted(_):
            raise Busy("It kept changing.")

        monkeypatch.setattr(capture, "open_live", interrupted)
        assert list(found(chats, "zebra")) == ["recent"]


@pytest.mark.slow
def test_it_agrees_with_every_state_that_the_store_had(chats, tmp_path):
    chance, states, words = random.Random(24), [], ["ant", "bee", "cow"]
    names = [f"talk-{number}" for number in range(5)]

    def state():
        rows = query(chats, "SELECT id, ifnull(title, '') FROM sessions WHERE id GLOB 'talk*'")
        ask = "SELECT content FROM messages WHERE session_id = ? ORDER BY id"
        return {name: (title, column(chats, ask, name)) for name, title in rows}

    for turn in range(24):
        for name in chance.sample(names, 2):
            text, one = (
                f"{chance.choice(words)} at{turn}.",
                f"(SELECT min(id) FROM messages WHERE session_id = '{name}')",
            )
            kind = chance.randrange(8)
            if kind == 0:
                delete(chats, name)
            elif kind == 1:
                run_sql(chats, f"UPDATE messages SET content = content || ' {text}' WHERE id = {one}")
            elif kind == 2:
                run_sql(chats, f"DELETE FROM messages WHERE id = {one} AND id < {one.replace('min', 'max')}")
            else:
                say(chats, name, text, title=f"{text} {name}" if kind == 3 else None)
        save(chats) if turn % 6 == 3 else increment(chats)
        states.append(state())
    for typed in ([], *([each] for each in words), ["ant", "cow"], *([f"at{turn}."] for turn in range(24))):
        last = {
            name: texts
            for each in states
            for name, (title, texts) in each.items()
            if all(word in " ".join([title, *texts]) for word in typed) and (typed or name not in states[-1])
        }
        entries = found(chats, *typed)
        assert entries.keys() == last.keys(), typed
        for name in last if len(typed) != 1 else ():
            assert restored_text(entries[name], tmp_path) == last[name]


@pytest.mark.slow
def test_the_command_prints_a_restore_that_works_when_pasted(chats, tmp_path):
    home = shutil.move(chats.parent, tmp_path / "a 'home'")
    store = home / "state.db"
    assert statedb("find", home, "--deleted").returncode == 1  # there is no backup
    increment(store)
    say(store, "-odd id", "a zebra", title="\x1b[2J\nstatedb reset")
    increment(store)
    delete(store, "-odd id")
    increment(store)
    assert statedb("find", home, "absent").returncode == 0
    assert [statedb("find", home, *each).returncode for each in ([], [" "], ["a", "--limit=0"])] == [3, 3, 3]
    assert len(json.loads(statedb("find", home, "a", "--limit=2", "--json").stdout)["conversations"]) == 2
    shown = statedb("find", home, "ZEBRA")
    assert "-odd id  \\x1b[2J\\nstatedb reset" in shown.stdout
    (command,) = (line for line in shown.stdout.splitlines() if line.lstrip().startswith("statedb "))
    done = statedb(*shlex.split(command)[1:])
    assert done.returncode == 0, done.stdout + done.stderr
    assert column(store, "SELECT session_id FROM messages WHERE content = 'a zebra'") == ["-odd id"]
    assert json.loads(statedb("find", home, "--deleted", "--all-profiles", "--json").stdout)["stores"][0]["total"] == 0
