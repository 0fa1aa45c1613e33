"""An older cron/jobs.json does not make Hermes run again what it has run, or the operator is told."""

import json
import time
from datetime import datetime, timezone

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import cron_jobs

from tests.support.own_files import in_hermes, said

JOBS = cron_jobs.JOBS

_SCHEDULE = """
import datetime
from cron import jobs
ago = (datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(seconds=1)).isoformat()
for name in ("rent", "gift", "call", "news", "pill"):
    schedule, repeat = "every 1h" if name in ("news", "pill") else "2099-01-01T00:00", 3 if name == "pill" else None
    jobs.create_job(prompt="", name=name, script="a.py", no_agent=True, schedule=schedule, repeat=repeat)
jobs.save_jobs([{**each, "next_run_at": ago} for each in jobs.load_jobs()])
"""
_RUN = """
from cron import executions, jobs
for job in (each for each in jobs.load_jobs() if each["name"] in {names}):
    if job["name"] == "rent":
        executions.create_execution(job["id"], source="builtin")
    jobs.mark_job_run(job["id"], True)
"""
_DUE = "from cron import jobs; print(*sorted(each['name'] for each in jobs.get_due_jobs()))"


def _by_name(content):
    return {each["name"]: each for each in cron_jobs.listed(content)}


@pytest.mark.faces_hermes
def test_hermes_runs_only_what_it_has_not_run(home):
    home.put({"scripts/a.py": ""})
    in_hermes(home.folder, _SCHEDULE)
    point = home.save()
    in_hermes(home.folder, _RUN.format(names=["rent", "gift", "news", "pill"]))
    home.save()
    home.put({JOBS: '{"jobs": []}'})

    result = home.restore(point, "cron")
    assert _by_name((home / JOBS).read_bytes())["pill"]["repeat"] == {"times": 3, "completed": 1}
    assert 'one-time cron jobs again, since nothing shows whether they have run: "call".' in said(result)
    assert home.restore(point, "cron")["outcome"] == "healthy"
    assert in_hermes(home.folder, _DUE) == "call"


@pytest.mark.faces_hermes
def test_a_rollback_does_not_bring_back_a_job_that_has_run(home):
    home.put({"scripts/a.py": ""})
    in_hermes(home.folder, _SCHEDULE)
    point = home.save()
    saved = json.loads((home / JOBS).read_text())
    home.put({JOBS: json.dumps({"jobs": [*saved["jobs"], {"id": "new", "name": "newer", "enabled": False}]})})
    assert 'only in the file that is set aside: "newer"' in said(home.restore(point, JOBS))
    in_hermes(home.folder, _RUN.format(names=["rent", "news"]))
    home.roll_back()
    assert "newer" in _by_name((home / JOBS).read_bytes()) and in_hermes(home.folder, _DUE) == "call gift pill"


def _at(hours):
    return datetime.fromtimestamp(_NOW + hours * 3600, timezone.utc).isoformat()


def _job(kind, due, times=None, completed=0, **more):
    repeat = {"times": 1 if kind == "once" else times, "completed": completed}
    return {"id": "j", "name": "j", "schedule": {"kind": kind}, "repeat": repeat, "next_run_at": _at(due), **more}


def _file(*jobs, saved=None):
    return json.dumps({"jobs": jobs, "updated_at": saved and _at(saved)}).encode()


_NOW = int(time.time())
_ONCE, _HOURLY = _job("once", -2), _job("interval", -2, 3, last_run_at=_at(-3), completed=1)
_MOVED_ON = _job("interval", 1, 3, last_run_at=_at(-1), completed=2)
_COMPLETED = {**_ONCE, "repeat": {"times": 1, "completed": 1}, "enabled": False, "next_run_at": None}


@pytest.mark.parametrize(
    ("job", "later", "runs", "expected", "warns"),
    [
        (_ONCE, [], [], {"next_run_at": _at(-2)}, True),
        (_job("once", 2), [], [], {"next_run_at": _at(2)}, False),
        (_ONCE, [], [-2], None, False),
        (_ONCE, [_file(_COMPLETED), _file()], [], None, False),
        (_ONCE, [_file({**_ONCE, "run_claim": {"at": _at(-2)}}), _file()], [], None, False),
        (_ONCE, [_file(saved=-1)], [], {"enabled": False, "state": "paused"}, False),
        (_ONCE, [_file(saved=-3), _file(saved=-1)], [], {"next_run_at": _at(-2)}, True),
        (_job("once", 2, last_run_at=_at(-5)), [], [-5.1], {"next_run_at": _at(2)}, False),
        (_HOURLY, [], [-3.1], _HOURLY, True),
        (_HOURLY, [_file(_MOVED_ON), _file(_HOURLY), b"garbled"], [], _MOVED_ON, False),
        (_HOURLY, [], [-3.1, -2], {"next_run_at": None, "repeat": {"times": 3, "completed": 2}}, False),
        (_HOURLY, [], [-2, -1], None, False),
        ({"name": 7, "schedule": "daily", "repeat": 3, "next_run_at": []}, [_file()], [], {"repeat": 3}, False),
    ],
)
def test_what_is_carried_over(job, later, runs, expected, warns):
    older = _file(job)
    carried = cron_jobs.carry_over(older, cron_jobs.turning_points(later), {"j": [_NOW + each * 3600 for each in runs]})
    jobs = cron_jobs.listed(carried.content)
    assert [{name: each[name] for name in expected} for each in jobs] == ([expected] if expected else [])
    assert bool(carried.may_repeat) == warns and (carried.content == older) == (jobs == [job])


def test_the_forms_that_hermes_reads():
    forms = (b'\xef\xbb\xbf{"jobs": [{"id": "a"}]}', b'[{"id": "a"}, 7]', b'{"jobs": {"a": {}}}')
    assert [cron_jobs.listed(each) for each in forms] == [[{"id": "a"}]] * 3
    assert [cron_jobs.listed(each) for each in (b"", b"7", b"\xff", b"{}")] == [None, None, None, []]
    ending = (_ONCE, _job("once", 2), _HOURLY, _job("interval", -1, 3, 2), _job("interval", -1))
    assert list(map(cron_jobs.ends_by_itself, ending)) == [True, False, False, True, False]


def test_a_jobs_output_shows_its_run(tmp_path):
    (tmp_path / "cron/output/j").mkdir(parents=True)
    for name in (time.strftime("%Y-%m-%d_%H-%M-%S.md"), "2020-01-01_00-00-00.md", "notes.md"):
        (tmp_path / "cron/output/j" / name).touch()
    (tmp_path / "cron/executions.db").write_text("no database")
    assert {job: len(times) for job, times in cron_jobs.runs_in(str(tmp_path)).items()} == {"j": 1}
