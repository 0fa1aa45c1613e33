"""`statedb protect` and `statedb status HOME`. The schedulers are stand-ins; tests/project/test_install.py has cron."""

import json
import marshal
import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import sys
import zipfile
from contextlib import redirect_stderr
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import progress
from ansible_collections.hermes_ops.statedb.plugins.module_utils.alerts import channels
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main, protect_options, typed_secrets
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import status as overview
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import BadSetting
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host.restic import ResticSettings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.process import worker
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import config, installed, runner
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy import (
    cron,
    deploy,
    settings,
    systemd_timers,
)

from testbed.hermes import hermes_python
from testbed.receiver import Reply
from tests.support import quick_key
from tests.support.engine import reached_from
from tests.support.offsite import PASSWORD, Offsite
from tests.support.stores import destroy, digests, run_sql, tree
from tests.support.users import NOBODY

IN_A_WORKER = worker.call


class Machine:
    def __init__(self, home, capsys):
        self.home, self.top, self._capsys = home, home.parent, capsys
        self.crontab = self.top / "bin" / "table"

    def run(self, *words):
        try:
            status = main.main(list(map(str, words)))
        except SystemExit as ended:
            status = ended.code
        said = self._capsys.readouterr()
        assert not re.search("ansible|hermes_ops|statedb_", said.out + said.err)
        return status, said.out + said.err

    def protect(self, *words):
        return self.run("protect", self.home, *words)

    def begin(self, *words):
        where = ("--watchdog-dir", self.top / "jobs", "--hermes-python", hermes_python())
        return self.protect(*where, "--disk-reserve=1MB", *words)

    def status(self, *words):
        status, text = self.run("status", self.home, "--json", "--hermes-python", hermes_python(), *words)
        seen = json.loads(text)
        return status, {(each["profile"], each["name"]): each["verdict"] for each in seen["databases"]}, seen

    @property
    def config(self):
        return installed.config_for(discovery.store_at(str(self.home)), None)


@pytest.fixture
def machine(store, tmp_path, monkeypatch, capsys):
    """Its crontab is a file, and it has no systemd."""
    home, tools = store.parent, tmp_path / "bin"
    (home / "memories").mkdir()
    (home / "memories" / "MEMORY.md").write_text("Likes tea.\n")
    run_sql(home / "kanban.db", "CREATE TABLE tasks(id TEXT PRIMARY KEY, title); INSERT INTO tasks VALUES ('a', 'b')")
    tools.mkdir()
    (tools / "table").write_text("17 3 * * * mine\n")
    (tools / "crontab").write_text(f'#!/bin/sh\nif [ "$1" = - ]; then cat >{tools}/table; else cat {tools}/table; fi\n')
    (tools / "crontab").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    for name in [each for each in os.environ if each.startswith("RESTIC_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(cron, "_DAEMONS", (Path("/proc/self/comm").read_text().strip(),))
    monkeypatch.setattr(systemd_timers, "Manager", lambda *_: SimpleNamespace(available=False))
    monkeypatch.setattr(worker, "call", lambda python, account, _, work, folders=(): json.loads(json.dumps(work())))
    return Machine(home, capsys)


def test_a_home_is_protected_changed_and_released(machine, receiver, monkeypatch):
    work = machine.home / "profiles" / "work"
    work.mkdir(parents=True)
    shutil.copy(machine.home / "state.db", work)
    (work / "config.yaml").touch()
    (machine.top / "hook").write_text(f"\ufeff{receiver.url}/s3cr3t\r\n")
    (machine.home / "skills").mkdir()
    with open(machine.home / "skills" / "huge.bin", "wb") as file:
        file.truncate(1 << 30)

    status, text = machine.begin("--alert", f"webhook=file:{machine.top}/hook", "--snapshot-dir", machine.top / "kept")

    first = machine.config
    assert status == 0 and text.startswith(f"{machine.home} is protected.") and "s3cr3t" not in text
    assert "skills/huge.bin" in text and "--heal lossless" in text and "--offsite " in text and "--alert" not in text
    assert os.stat(first.path).st_mode & 0o777 == 0o600 and "run --due" in machine.crontab.read_text()
    assert [each["event"] for each in receiver.accepted].count("test") == 1
    status, verdicts, seen = machine.status()
    assert status == 0 and verdicts.keys() == {("default", "state.db"), ("default", "kanban.db"), ("work", "state.db")}
    assert all(each["newest_point"] for each in (*seen["databases"], *seen["files"]))
    # The other commands find the folder of the backups.
    wanted = ("--file", "memories/MEMORY.md", "--at", "latest", "--output", machine.top / "then")
    assert (
        machine.run("restore", machine.home, *wanted)[0] == 0 and (machine.top / "then").read_text() == "Likes tea.\n"
    )

    receiver.replies.append(Reply(404))
    status, text = machine.protect("--heal", "lossless", "--watchdog-dir", machine.top / "moved")

    second = machine.config
    assert status == 1 and "not fully protected" in text and "did not reach webhook: HTTP 404" in text
    changed = {name for name, value in second.as_stored().items() if value != first.as_stored()[name]}
    assert changed == {"heal", "every"} and not os.path.exists(first.folder)
    assert [second.folder in line for line in machine.crontab.read_text().splitlines()] == [False, True]

    backups = digests(machine.top / "kept")
    status, text = machine.protect("--remove")

    assert (
        status == 0 and f"The backups stay in {machine.top}/kept/" in text and digests(machine.top / "kept") == backups
    )
    assert machine.crontab.read_text() == "17 3 * * * mine\n" and not os.path.exists(second.folder)
    assert not machine.config and "has no watchdogs" in machine.protect("--remove")[1]


def test_without_a_scheduler_it_takes_a_backup_fails_and_looks_again_next_time(machine, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(cron, "_DAEMONS", ())
        patched.setattr(cron.processes, "describe", lambda pid, real=cron.processes.describe: real(pid) or pid == 1)
        status, text = machine.begin()
    assert status == 1 and "not fully protected" in text and "No cron daemon runs" in text
    status, _, seen = machine.status()
    assert status == 1 and all(each["newest_point"] for each in seen["databases"])
    assert machine.protect()[0] == 0 and machine.config.scheduler == "cron"


def test_a_damaged_store_is_not_called_protected_and_its_alert_has_a_command_for_this_machine(machine, receiver):
    work = machine.home / "profiles" / "work"
    work.mkdir(parents=True)
    broken = shutil.copy(machine.home / "state.db", work / "state.db")
    destroy(broken, tree(broken, "messages").leaves[:1])

    status, text = machine.begin("--alert", f"webhook={receiver.url}/hook")

    assert status == 2 and "not fully protected" in text and f"statedb heal {work}" in text
    (alert,) = (each for each in receiver.accepted if each["problem"] == "store/work")
    assert shlex.split(alert["command"], comments=True) == machine.config.argv("heal", str(work))
    assert "ansible" not in json.dumps(receiver.accepted)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--alert", "slack=s3cr3t"], "must start with https://"),
        (["--alert", "https://example.org/?s3cr3t=1"], "takes TYPE=URL"),
        (["--alert", "slack=env:NOT_SET"], "NOT_SET, which is empty"),
        (["--alert", "telegram=1:s3cr3t"], "the bot's token and the chat"),
        (["--heal", "always"], "--heal is 'always'"),
        (["--heal", "lossless", "--scheduler", "hermes"], "Set --scheduler to cron"),
        (["--scheduler", "systemd"], "systemd does not run"),
        (["--offsite", ""], "has an empty value"),
        (["--offsite", "/mnt/copies"], "need a password"),
        (["--offsite", "/mnt/copies", "--offsite-password-file", "s3cr3t"], "cannot be read"),
        (["--offsite", "https://a:s3cr3t@example.org/"], "begins with a kind"),
        (["--offsite-env", "A=s3cr3t"], "needs --offsite"),
        (["--stop-command", "true"], "Only one of --stop-command and --start-command"),
        (["--snapshot-dir", "/dev/null/x"], "cannot write"),
        (["--profile", "wrok"], "no profile 'wrok'"),
        (["--increment-every", "5"], "--increment-every is '5'"),
        (["--remove", "--heal", "lossless"], "`--heal off`"),
    ],
)
def test_a_bad_value_changes_nothing(machine, words, message):
    before = digests(machine.top)
    status, text = machine.begin(*words) if words[0] != "--remove" else machine.protect(*words)
    assert status == 3 and message in text and "s3cr3t" not in text
    assert digests(machine.top) == before


def test_a_preview_changes_nothing_and_no_other_folder_is_taken_for_a_home(machine):
    before = digests(machine.top)
    status, text = machine.begin("--check")
    assert status == 0 and "would put the jobs in the crontab" in text
    for command in ("protect", "status"):
        for path in (machine.top / "bin", machine.top / "hmoe", machine.home / "profiles"):
            assert machine.run(command, path)[0] == 3, path
    assert digests(machine.top) == before


@pytest.mark.slow
def test_a_workstation_opens_the_copies_and_a_wrong_password_changes_nothing(machine, monkeypatch):
    offsite = Offsite(machine.home)
    restic = quick_key.wrap(shutil.which("restic"), machine.top / "bin", offsite.folder)
    monkeypatch.setenv("RESTIC_PASSWORD", PASSWORD)

    status, text = machine.begin("--offsite", offsite.folder, "--host-name", "one")

    assert status == 0 and "@one" in text and PASSWORD not in text + Path(machine.config.path).read_text()
    assert offsite.place.copies() and machine.config.repository.restic_path == str(restic)
    seen = machine.status()[2]
    assert all(each["newest_off_host"] for each in (*seen["databases"], *seen["files"]))

    before = Path(machine.config.path).read_text()
    monkeypatch.setenv("RESTIC_PASSWORD", "another")
    status, text = machine.protect("--offsite", offsite.folder, "--heal", "lossless")
    assert status == 3 and "does not take the password" in text and Path(machine.config.path).read_text() == before

    assert machine.protect("--change-password")[0] == 0
    assert Offsite(machine.home, password="another").place.copies()
    assert len(list(offsite.folder.glob("*/keys/*"))) == 1


def variables(home, last, *words):
    arguments = main._parser(None, "protect").parse_args(["protect", str(home), *words])
    return protect_options.variables(arguments, discovery.store_at(str(home)), last)


def of_a_playbook(home, **given):
    store = discovery.store_at(str(home))
    options = {**deploy._DEFAULTS, **{name: [] for name in deploy.LISTS}, "hermes_python": None, **given}
    options.update({name: [each for each in options[name] if each] for name in deploy.LISTS})
    folder = config.folder_of(store.folder, store.account, options["watchdog_dir"])
    return installed.Watchdogs(folder, deploy._config(options, store, folder, is_wanted=True))


@pytest.mark.parametrize("heal", ["lossless", "never"])
def test_every_setting_of_a_playbook_is_kept_and_can_be_taken_back(machine, monkeypatch, heal):
    monkeypatch.setenv("RESTIC_PASSWORD", "of other backups")
    given = {
        **dict.fromkeys(("watch_every", "health_every", "offsite_every", "watch_deadline", "quiet_period"), "7m"),
        **dict.fromkeys(("increment_keep", "snapshot_max_age", "offsite_keep", "offsite_max_age"), "9d"),
        **dict.fromkeys(("increment_every", "remind_every", "snapshot_max_size"), "never"),
        **dict.fromkeys(("freshness_every", "job_deadline", "offsite_home_every"), "2h"),
        "snapshot_at": "23:05",
        "snapshot_keep": 3,
        "disk_reserve": "2%",
        "quick_above": "5kB",
        "heal_every": 0,
        **{name: [f"{name},1"] for name in ("profiles", "services", "health_ignore", "offsite_exclude")},
        **dict.fromkeys(("metrics_dir", "snapshot_dir", "work_dir", "watchdog_dir"), str(machine.top)),
        "heal": heal,
        "scheduler": "systemd",
        "stop_command": "stop",
        "start_command": "start",
        "host_name": "one",
        "heartbeat_url": "https://h/{host}",
        "proxy_url": "http://p",
        "no_proxy": ["a", "b"],
        "alerts": [{"type": "slack", "url": "https://s"}, {"type": "telegram", "token": "1:a", "chat_id": "2"}],
        "offsite": ResticSettings.parse({"repository": "s3:h/b", "password": "p", "env": {"A": "b"}, "host": "one"}),
        "playbook_command": "ansible-playbook -i hosts.ini",
    }
    assert config.OPTIONS.keys() <= given.keys()
    last = of_a_playbook(machine.home, **given)

    assert of_a_playbook(machine.home, **variables(machine.home, last)) == last

    moved = variables(machine.home, last, "--offsite-env=A=off", "--offsite-env=B=c", "--alert=slack=https://t")
    assert (moved["offsite"].password, moved["offsite"].env) == (last.config.repository.password, {"B": "c"})
    assert [each.get("url") for each in moved["alerts"]] == [None, "https://t"]
    described = {**protect_options._MAIN, **protect_options._RARE}
    off = [f"{protect_options.flag(name)}=off" for name in described if name != "offsite_password_file"]
    bare = settings.variables_of(of_a_playbook(machine.home, **variables(machine.home, last, *off)).config)
    left = {name for name, value in bare.items() if value and value != [""]} - config.OPTIONS.keys()
    assert left == {"scheduler", "playbook_command", "host_name", "watchdog_dir"} and bare["heal"] == "never"


def test_the_keys_of_the_storage_are_kept_for_the_scheduler_and_no_others(machine, monkeypatch):
    (machine.top / "password").write_text("from the file\n")
    given = {"AWS_ACCESS_KEY_ID": "a", "B2_ACCOUNT_KEY": "b", "RESTIC_PASSWORD": "c"}
    for name, value in {**given, "RESTIC_PASSWORD_FILE": str(machine.top / "password")}.items():
        monkeypatch.setenv(name, value)
    found = variables(machine.home, None, "--offsite=s3:example.org/bucket", "--host-name=one")["offsite"]
    assert found.env.keys() & given.keys() == {"AWS_ACCESS_KEY_ID"}
    assert found.password == Offsite(machine.home, password="from the file").place.settings.password


@pytest.mark.root
def test_root_grants_no_unit_and_makes_no_folder_on_the_word_of_the_users_settings(machine):
    offsite = ResticSettings.parse({"repository": "/etc/systemd/system", "password": "p"})
    arguments = main._parser(None, "protect").parse_args(["protect", str(machine.home)])
    home = overview.home_at(str(machine.home), arguments)
    vars(home).update(account=NOBODY, installation=None, runtime=SimpleNamespace(python=sys.executable))

    def kept(**given):
        folder, theirs = of_a_playbook(machine.home, services=["sshd"], **given)
        return protect_options.variables(arguments, home, installed.Watchdogs(folder._replace(runner=NOBODY), theirs))

    assert (kept()["services"], kept()["vouched"]) == (["sshd"], [])
    with pytest.raises(BadSetting, match="name it again with --offsite"):
        kept(offsite=offsite)


@pytest.mark.parametrize(
    ("typed", "entry"),
    [
        ("https://hooks.slack.com/services/T/B/x", {"type": "slack", "url": "https://hooks.slack.com/services/T/B/x"}),
        ("Discord=<https://d/1?thread_id=2>", {"type": "discord", "url": "https://d/1?thread_id=2"}),
        ("ntfy=ntfy.sh/mine", {"type": "ntfy", "url": "https://ntfy.sh/mine"}),
        ("webhook=http://h/x?a=b#token=t", {"type": "webhook", "url": "http://h/x?a=b", "token": "t"}),
        ("hermes=discord:#ops", {"type": "hermes", "target": "discord:#ops"}),
        ("telegram=12:A-b/-100", {"type": "telegram", "token": "12:A-b", "chat_id": "-100"}),
        (
            "telegram=tgram://12:A/@me/7",
            {"type": "telegram", "token": "12:A", "chat_id": "@me", "message_thread_id": "7"},
        ),
        (
            "telegram=https://api.telegram.org/bot12:A/sendMessage?chat_id=-100&text=hi",
            {"type": "telegram", "url": "https://api.telegram.org", "token": "12:A", "chat_id": "-100"},
        ),
    ],
)
def test_channels_as_people_copy_them(typed, entry, tmp_path, monkeypatch):
    (tmp_path / "alerts").write_text(f"# mine\n{typed}\n", encoding="utf-16")
    monkeypatch.setenv("HOOK", typed)
    for way in (typed, f"@{tmp_path}/alerts", "env:HOOK"):
        assert typed_secrets.alerts([way], []) == [entry]
    assert channels.parse([entry]) and typed_secrets.alerts([f"{entry['type']}=off"], [entry]) == []


def test_status_needs_no_watchdogs_changes_nothing_and_names_each_fault(machine):
    before = digests(machine.top)
    status, text = machine.run("status", machine.home, "--hermes-python", hermes_python())
    assert status == 0 and f"statedb protect {machine.home}" in text and "no backup yet of state.db, kanban.db" in text
    assert digests(machine.top) == before

    increment = ("increment", machine.home, "--hermes-python", hermes_python())
    assert machine.run(*increment)[0] == 0
    (machine.home / "memories" / "MEMORY.md").write_text("")
    machine.run(*increment)
    status, _, seen = machine.status()
    assert status == 1 and "--file memories/MEMORY.md" in seen["problems"][0]["evidence"][0]

    (machine.home / "kanban.db").unlink()
    before = digests(machine.top)
    status, verdicts, seen = machine.status()
    assert (status, verdicts["default", "kanban.db"], verdicts["default", "state.db"]) == (2, "wiped", "healthy")
    assert seen["problems"][0]["command"].startswith(f"statedb heal {machine.home}") and digests(machine.top) == before

    shutil.rmtree(machine.home)
    status, verdicts, seen = machine.status()
    assert (status, set(verdicts.values()), seen["files"][0]["verdict"]) == (2, {"wiped"}, "lost")


def test_a_file_may_be_named_in_place_of_its_home(machine):
    memory, python = machine.home / "memories" / "MEMORY.md", f"--hermes-python={hermes_python()}"
    machine.run("increment", machine.home, python)
    memory.write_text("Likes coffee.\n")
    machine.run("increment", machine.home, python)
    command = re.search("`statedb (.*)`", machine.run("catalog", memory, python)[1])[1]
    assert machine.run(*shlex.split(command))[0] == 0 and memory.read_text() == "Likes tea.\n"
    assert machine.run("rollback", memory, python)[0] == 0 and memory.read_text() == "Likes coffee.\n"


def test_a_profile_without_conversations_is_saved_and_is_read_after_it_was_deleted(machine):
    profile, python = machine.home / "profiles" / "work", f"--hermes-python={hermes_python()}"
    profile.mkdir(parents=True)
    (profile / "config.yaml").write_text("model: small\n")
    assert "Not saved: the profiles work." in machine.run("increment", machine.home, python)[1]
    assert machine.run("increment", profile, python)[0] == 0
    shutil.rmtree(profile)
    status, text = machine.run("restore", profile, "--file=config.yaml", "--at=latest", "--output", machine.top / "o")
    assert status == 0 and (machine.top / "o").read_text() == "model: small\n" and not profile.exists(), text


def test_status_says_that_an_alert_may_be_outdated(machine):
    machine.begin()
    board = machine.home / "kanban.db"
    board.rename(machine.top / "away")
    runner.run(machine.config, ["watch"], only_due=False)
    (machine.top / "away").rename(board)
    assert "passes a full check now" in machine.run("status", machine.home)[1]


def test_status_does_not_call_well_what_it_cannot_see(machine, monkeypatch):
    machine.begin()
    jobs, store = machine.config, machine.home / "state.db"
    with jobs.memory.edit() as state:
        state["watched_at"] -= 3600
    status, _, seen = machine.status()
    assert (status, seen["watchdogs"]["stopped"]) == (3, ["watch"])

    # A quick look misses this page, but the jobs have seen it.
    destroy(store, tree(store, "messages").leaves[2:3])
    assert machine.status("--depth=quick")[1]["default", "state.db"] == "healthy"
    runner.run(jobs, ["watch", "health"], only_due=False)
    status, verdicts, _ = machine.status("--depth=quick")
    assert (status, verdicts["default", "state.db"]) == (2, "damaged")

    Path(jobs.path).write_text('{"format": 1, "ho')
    assert "settings cannot be read" in [each["headline"] for each in machine.status()[2]["problems"]][-1]
    status, text = machine.protect()
    assert status == 3 and "--remove" in text
    assert machine.protect("--remove")[0] == 0 and not os.path.exists(jobs.path)


def test_long_work_shows_on_a_terminal_and_not_in_a_pipe(machine, monkeypatch):
    """Each command waits at its first stage until that is on the screen."""
    assert "\x1b" not in machine.begin()[1]
    python, text = f"--hermes-python={hermes_python()}", progress.text
    run_sql(machine.home / "state.db", "UPDATE sessions SET title = id")
    commands = [["protect"], ["snapshot", "--label=a"], ["increment"], ["find", "the"], ["status"]]
    commands += [["restore", "--at=latest", "--output", machine.top / "then.db"], ["heal", "--check"], ["drill"]]
    for command, *words in commands:
        (ours, theirs), shown, stages = pty.openpty(), bytearray(), []

        class Waiting(list):
            def __iter__(self, ours=ours, shown=shown, stages=stages):
                yield from super().__iter__()
                while stages and not re.search(rb"\r\x1b\[K +\d+ s  " + re.escape(stages[0].encode()), shown):
                    assert select.select([ours], [], [], 60)[0], shown
                    shown.extend(os.read(ours, 4096))

        if command == "restore":  # from here on, Hermes' own code is needed
            monkeypatch.setattr(worker, "call", IN_A_WORKER)
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr(progress, "_listeners", Waiting())
        monkeypatch.setattr(progress, "text", lambda *given, stages=stages: stages.append(text(*given)) or stages[0])
        with open(ours, "rb"), open(theirs, "w") as screen, redirect_stderr(screen):
            assert machine.run(command, machine.home, *words, python)[0] == 0, command
            assert stages and stages[0].encode() in shown, command


@pytest.mark.slow
def test_the_installed_program_is_the_whole_command_and_can_protect_in_its_turn(store, tmp_path, receiver):
    def run(*words):
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0 and not done.stderr, done.stdout + done.stderr
        return done.stdout

    home, command = store.parent, Path(sys.executable).with_name("statedb")
    first = ("--scheduler=none", "--watchdog-dir", tmp_path / "jobs", "--hermes-python", hermes_python())
    program = json.loads(run(command, "protect", home, *first, "--disk-reserve=1MB", "--json"))["program"]
    members = {name.partition("module_utils.")[2] for name in marshal.loads(zipfile.ZipFile(program).read("sources"))}
    assert {name.removesuffix("__init__").rstrip(".") for name in reached_from("cli.main")} - members == set()

    changes = json.loads(
        run(sys.executable, program, "protect", home, f"--alert=webhook={receiver.url}/hook", "--json")
    )

    assert changes["changes"] == [f"write {Path(program).with_name('config.json')}"]
    assert shlex.split(receiver.accepted[0]["command"], comments=True) == [str(command), "probe", str(home)]
    assert "are removed" in run(sys.executable, program, "protect", home, "--remove") and not os.path.exists(program)
