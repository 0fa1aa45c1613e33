"""erase.yml, under a live writer, with pulled copies and an append-only repository."""

import json

from testbed import storage
from testbed.host_state import snapshots_of
from tests.support.erasing import ID, SECRET, confide
from tests.support.host import Host, ansible, printed
from tests.support.offsite import Offsite, put
from tests.support.stores import column
from tests.support.traces import files_with

HOOK = '[{"ansible.builtin.copy": {"content": "", "dest": "%s", "mode": "0600"}}]'


def test_it_previews_asks_names_what_is_left_and_finishes_when_it_is_run_again(chats, tmp_path):
    confide(chats)
    folder, transcript = Offsite(chats.parent).make_repository().folder, chats.parent / "sessions" / f"{ID}.jsonl"
    hooks = {name: tmp_path / f"{name}.yml" for name in ("statedb_pre_stop_tasks", "statedb_post_start_tasks")}
    for path in hooks.values():
        path.write_text(HOOK % path.with_suffix(".ran"))
    with (
        Host(chats.parent) as host,
        storage.rest(folder, append_only=True) as guarded,
        storage.rest(folder, append_only=False) as unguarded,
    ):
        offsite = Offsite(host.home, guarded)
        variables = {
            "statedb_pull_dir": str(host.outside / "pulled"),
            **{name: str(each) for name, each in hooks.items()},
        }
        assert host.play("snapshot", **variables).returncode == 0 and files_with(SECRET, host.outside / "pulled")
        offsite.back_up()
        put(host.home, {f"sessions/{ID}.jsonl": SECRET})
        variables.update(statedb_offsite=offsite.variable, statedb_offsite_maintenance={"repository": unguarded})
        host.start()

        foreseen = host.play("erase", "--check", "-e", f"statedb_sessions={ID}", **variables)
        assert foreseen.returncode == 0 and "A real run would erase 1 session, and leave 1 place" in foreseen.stdout, (
            foreseen.stdout
        )
        refused = host.play("erase", "-e", f"statedb_sessions={ID}", **variables)
        assert refused.returncode == 2 and len(host.pids) == 1, refused.stdout
        assert ID in column(chats, "SELECT id FROM sessions")
        (command,) = printed(refused.stdout)

        first = ansible(*command)
        assert first.returncode == 2 and "NOT complete. Deal with 1 place" in first.stdout, first.stdout
        assert f"rm {transcript}" in first.stdout and all(each.with_suffix(".ran").exists() for each in hooks.values())
        transcript.unlink()
        second = ansible(*command)
        assert second.returncode == 0 and "The erasure is complete." in second.stdout, second.stdout

        assert len(host.pids) == 2 and SECRET not in foreseen.stdout + first.stdout + second.stdout
        host.wait_for_commits()
        host.assert_no_commit_lost()
        copies = [each.id for each in offsite.place.copies()]
        for each in copies:
            assert offsite.restic("restore", each, "--no-lock", f"--target={tmp_path}/fetched/{each}").returncode == 0
        host.stop()
    assert not files_with(SECRET, host.home, snapshots_of(host.home).parent, host.outside, tmp_path / "fetched")
    reports = sorted(host.outside.glob("reports/one/erasure-*.json"))
    assert [json.loads(each.read_text())["complete"] for each in reports] == [False, True]
