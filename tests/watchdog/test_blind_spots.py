"""What the jobs cannot read is never taken for being in order."""

import errno
import json
import os

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main

from tests.support.stores import destroy, tree


def deny(monkeypatch, call, folder):
    """Root can read anything, so the refusal is ours."""
    real = getattr(os, call)

    def guarded(path, *more, **options):
        if str(path).startswith(str(folder)):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(path, *more, **options)

    monkeypatch.setattr(os, call, guarded)


@pytest.mark.parametrize(("call", "place"), [("listdir", "logs"), ("open", "logs/errors.log")])
def test_a_log_that_cannot_be_read_fails_the_job_and_the_store_is_still_checked(
    watchdog, store, monkeypatch, call, place
):
    watchdog.log("nothing of note")
    destroy(store, tree(store, "sessions").pages[:1])
    deny(monkeypatch, call, watchdog.home / place)
    assert [watchdog.events("watch"), watchdog.events("watch")] == [[("alert", "store")], [("alert", "jobs")]]
    assert "Permission denied" in watchdog.remarks[0]


def test_a_home_that_is_closed_is_not_called_wiped_nor_its_profile_gone(watchdog, monkeypatch):
    (watchdog.home / "profiles" / "work").mkdir(parents=True)
    watchdog.run("watch")
    for call in ("stat", "listdir", "scandir"):
        deny(monkeypatch, call, f"{watchdog.home}/")
    assert watchdog.events("watch") + watchdog.events("watch") == [("alert", "jobs")]
    assert "work" in watchdog.memory.read()["profiles"]


@pytest.mark.parametrize("content", ['{"format": 1, "prof', '{"format": 1, "profiles": []}'], ids=["cut", "wrong kind"])
def test_a_memory_that_cannot_be_read_is_told_once(watchdog, content):
    (watchdog.folder / "memory.json").write_text(content)
    (notice,) = watchdog.run("watch")
    assert notice["headline"] == "the watchdogs have lost their memory" and watchdog.run("watch") == []


def test_a_configuration_that_is_missing_garbled_or_too_new(watchdog, capsys):
    path = watchdog.save()
    sound = json.loads(path.read_text())
    for content, said in (({"format": 2}, "later release"), ({**sound, "every": 5}, "wrong kind"), (None, "missing")):
        path.write_text(json.dumps(content)) if content else path.unlink()
        assert main.main(["status", "--config", str(path)]) == 3 and said in capsys.readouterr().err
