"""A home's random life: writes to its store, its board and its files, damage, wrong clocks, pauses, uploads, restores,
retention, a deleted home, a lost host, archiving and an erasure. Afterwards each point must give the truth of its time,
less what was erased, or say how it differs.
"""

import os
import random
import re
import shutil
import subprocess
import time
from typing import NamedTuple
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import profile, retention, to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import send, upkeep
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import choice
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.files import states
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.unpack import unpack
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import copies, main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import store_probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import Journal
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover

from testbed.hermes import TESTBED, hermes_python
from testbed.host_state import kept_for
from tests.support.archiving import add_ended, archives_of, sessions
from tests.support.conversations import leaves_with
from tests.support.host import Host
from tests.support.increments import rows
from tests.support.offsite import Offsite
from tests.support.profile import MEMORY, board, put, tree_of
from tests.support.snapshots import store_at
from tests.support.stores import column, destroy, page_size, run_sql, tree
from tests.support.traces import TRACE, confide, files_with

pytestmark = [pytest.mark.slow, pytest.mark.root, pytest.mark.faces_hermes]

TICK, DAY = 300, 86400
BOARD, OWN = "kanban.db", ("config.yaml", ".env", "memories", "skills")
KEPT = retention.Policy(days=2, increments=2 * DAY)
USES = ("append", "rewrite", "rename", "delete", "prune", "vacuum", "plugin", "new_column")
ROUTINE = ("snapshot", "check", "upload", "wrong_clock", "pause", "next_day")
# Each life has two of these, in turn, since a repair takes as long as all the rest.
ACCIDENTS = (
    *("zeroed_page", "lost_host", "lost_write", "restore"),
    *("flipped_letter", "deleted_home", "damage_elsewhere", "wipe"),
    *("damaged_board", "emptied_memory", "lost_board", "restore_the_others"),
)
PLANNED = ("archiving", "erasure")  # in each life after those
PRIVATE = "private"
FIRST, SEEDS = (int(os.environ.get(name, usual)) for name, usual in (("STATEDB_FIRST_SEED", 0), ("STATEDB_SEEDS", 7)))


class Moment(NamedTuple):
    step: str
    at: float
    rows: dict
    board: dict
    files: dict
    is_saved: bool  # a job with the right time saw the sound store just then


def without(tables, ids):
    marks = [f"('text', {each.encode()!r})" for each in ids]
    return {name: [row for row in there if not any(each in row for each in marks)] for name, there in tables.items()}


class Life:
    def __init__(self, host, clock, rng):
        self.host, self.store, self.clock, self.rng = host, host.store, clock, rng
        self.offsite = Offsite(host.home).make_repository()
        self.moments, self.step, self._actor = [], "start", None
        self.host_lost_at, self.muddled = 0, []
        self.sent, self.board = None, host.home / BOARD
        put(host.home, {"config.yaml": "{}", ".env": "KEY=1", MEMORY: "first", "skills/one/SKILL.md": "one"})
        clock.shift = -40 * DAY

    def use(self, *actions):
        if not self._actor:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            environment = {"HERMES_HOME": str(self.host.home), "HOME": str(self.host.outside)}
            self._actor = subprocess.Popen([hermes_python(), TESTBED / "actor.py"], env=environment, **pipes)
            self._actor.stdout.readline()
        for action in actions:
            print(action, self.rng.random(), file=self._actor.stdin, flush=True)
            assert self._actor.stdout.readline().strip() == action

    def close(self):
        if self._actor:
            self._actor.communicate()
        self._actor = None

    def use_the_others(self):
        rng, word = self.rng, f"word {self.rng.getrandbits(40)}"
        skill = f"skills/{rng.choice(('one', 'two'))}/{rng.choice('ab')}.md"
        is_there = (self.host.home / skill).exists()
        put(self.host.home, {MEMORY: word, skill: rng.choice((word * 400, None if is_there else ""))})
        (self.host.home / ".env").chmod(rng.choice((0o600, 0o640)))
        task = rng.choice(column(self.board, "SELECT id FROM tasks ORDER BY id"))
        changes = (f"UPDATE tasks SET title = '{word}' WHERE id = '{task}'", f"DELETE FROM tasks WHERE id = '{task}'")
        event = f"INSERT INTO task_events (task_id, kind, created_at) VALUES ('{task}', '{word}', 1)"
        run_sql(self.board, f"{event}; {rng.choices((*changes, 'VACUUM'), (3, 1, 1))[0]}")

    def now(self, *, is_saved=False, **truth):
        """`truth` has what cannot be read just now."""
        found = {name: truth.get(name) or rows(path) for name, path in (("rows", self.store), ("board", self.board))}
        own = {name: each for name, each in tree_of(self.host.home).items() if name.startswith(OWN)}
        return Moment(self.step, time.time(), **found, files=own, is_saved=is_saved)

    def note(self, **facts):
        self.moments.append(self.now(**facts))
        self.clock.shift += TICK

    def increment(self, verdict="healthy", of_the_board="healthy"):
        result = profile.increment(store_at(self.store), Journal.has_installed)
        parts = (result, result["databases"][BOARD], result["files"])
        assert [each["verdict"] for each in parts] == [verdict, of_the_board, "healthy"], result
        assert not any(each["broken"] for each in parts), result
        return result

    def tick(self):
        self.use_the_others()
        self.increment()
        self.note(is_saved=True)

    def command(self, name, *words):
        controls = (f"--stop-command={self.host.stop_command}", f"--start-command={self.host.start_command}")
        assert not main.main([name, str(self.host.home), *words, *controls, f"--hermes-python={hermes_python()}"])
        self.clock.shift += TICK  # its snapshot stands for the next minute, once the increments after it have expired

    def assert_the_others_are(self, moment):
        assert self.now()[3:5] == moment[3:5]

    def operate(self, **options):
        result = self.host.recover(settle_seconds=0, accept_loss=-1, **options)
        assert result["outcome"] == "recovered", result["summary"]

    def assert_has(self, truth):
        found = rows(self.store)
        for name in ("messages", "sessions"):
            assert not [each[:200] for each in set(found[name]) ^ set(truth[name])], name

    # What happens every day.

    def snapshot(self):
        where = store_at(self.store)
        assert not profile.snapshot(where)["problems"]
        for each in (where, where.database(BOARD), where.files):
            retention.rotate(each, KEPT)
        self.clock.shift += TICK

    def check(self):
        for each in (self.store, self.board):
            assert store_probe.examine(store_at(each), "full")["verdict"] == "healthy"

    def upload(self, verdict="healthy"):
        self.increment(verdict)
        home = self.offsite.store()
        assert not send.send(home, {"state.db": home}, [], every=10**10)["problems"]
        if verdict == "healthy":
            self.sent = self.now()
            self.clock.shift += TICK

    def wrong_clock(self):
        error = self.rng.choice((-20 * 365 * DAY, -DAY, -900, 900, DAY, 30 * DAY))
        self.use("append")
        self.tick()
        self.use("append", "delete")
        self.use_the_others()
        if abs(error) <= DAY:
            self.muddled.append((time.time() - abs(error) - 2 * TICK, time.time() + abs(error) + 4 * TICK))
        self.clock.shift += error
        self.increment()
        for job in self.rng.sample((self.snapshot, self.upload, self.expire_off_the_host), self.rng.randint(0, 2)):
            job()
        self.clock.shift -= error
        self.note(is_saved=False)
        self.use("append")

    def expire_off_the_host(self):
        if self.sent:
            upkeep.run(self.offsite.store(), 30 * DAY, at_once=True)

    def pause(self):
        self.use("append")
        self.use_the_others()
        self.note(is_saved=False)
        self.clock.shift += self.rng.choice((3600, DAY, 5 * DAY))
        self.use("append")

    def next_day(self):
        self.clock.shift += DAY
        self.tick()
        self.snapshot()

    # What is planned.

    def archiving(self):
        """What leaves the store comes back exactly. Hermes may have used or pruned every old conversation by now."""
        self.close()
        before, ids = self.moments[-1].rows, sessions(self.store)
        self.command("archive", "--after=90d")
        gone = sorted(ids - sessions(self.store))
        print("archived", gone)
        assert {*gone} <= {name for each in archives_of(self.store) for name in each.record["conversations"]}
        self.assert_has(without(before, gone))
        if gone:
            self.tick()
            self.command("restore", "--in-place", f"--session={gone[0]}")
            self.assert_has(without(before, gone[1:]))

    def erasure(self):
        """Of the conversation with the secret, wherever that is by now, and of any other."""
        self.close()
        ids = [PRIVATE, self.rng.choice(sorted(sessions(self.store)))]
        words = [*(f"--session={each}" for each in ids), f"--confirm={os.uname().nodename}", "--erase-unknown"]
        assert files_with(TRACE, self.host.home, kept_for(self.host.home)) or PRIVATE not in sessions(self.store)
        with mock.patch.object(copies, "store_of", return_value=self.offsite.store()):
            self.command("erase", *words)
        self.moments = [each._replace(rows=without(each.rows, ids)) for each in self.moments]
        self.assert_has(self.moments[-1].rows)
        self.assert_no_trace()
        self.upload()

    def assert_no_trace(self):
        assert not files_with(TRACE, self.host.home, kept_for(self.host.home))

    # What goes wrong.

    def damaged(self, harm, verdict):
        """The jobs run on for a while before anyone repairs it."""
        self.close()
        truth = rows(self.store)
        harm()
        self.upload(verdict) if self.rng.random() < 0.5 else self.increment(verdict)
        self.note(is_saved=False, rows=truth)
        self.operate()
        self.assert_has(truth)
        if self.sent:
            self.upload()

    def zeroed_page(self):
        self.close()
        leaves = tree(self.store, self.rng.choice(("sessions", "messages"))).leaves
        self.damaged(lambda: destroy(self.store, [self.rng.choice(leaves)]), "damaged")

    def flipped_letter(self):
        text = f"pay {self.rng.getrandbits(40)} euros"
        session = self.rng.choice(column(self.store, "SELECT id FROM sessions ORDER BY id"))
        self.close()
        values = f"'{session}', 'user', '{text}', {time.time()}"
        run_sql(self.store, f"INSERT INTO messages (session_id, role, content, timestamp) VALUES ({values})")
        self.tick()
        flip = f"user{text}".encode(), f"user{text}".replace("pay", "say").encode()
        self.damaged(lambda: self.store.write_bytes(self.store.read_bytes().replace(*flip)), "healthy")

    def lost_write(self):
        self.close()
        session = self.rng.choice(column(self.store, "SELECT id FROM sessions WHERE system_prompt IS NULL ORDER BY id"))
        titles = [f"title {self.rng.getrandbits(40):013}" for _ in range(2)]
        run_sql(self.store, f"UPDATE sessions SET title = '{titles[0]}' WHERE id = '{session}'")
        self.tick()
        size, (page, *_) = page_size(self.store), leaves_with(self.store, titles[0], "sessions")
        earlier = self.store.read_bytes()[(page - 1) * size : page * size]
        run_sql(self.store, f"UPDATE sessions SET title = '{titles[1]}' WHERE id = '{session}'")
        self.tick()

        def fall_back():
            with open(self.store, "r+b") as file:
                os.pwrite(file.fileno(), earlier, (page - 1) * size)

        self.damaged(fall_back, "healthy")

    def damage_elsewhere(self):
        """Hermes goes on, and what it deletes meanwhile stays deleted after a wipe."""
        self.close()
        destroy(self.store, tree(self.store, "async_delegations").leaves)
        self.use("delete", "rewrite", "append")
        self.close()
        self.increment("damaged")
        truth = rows(self.store, but="async_delegations")
        self.note(is_saved=False, rows={**self.moments[-1].rows, **truth})
        self.wipe(truth)

    def wipe(self, truth=None):
        self.close()
        self.store.write_bytes(b"")
        self.increment("wiped")
        self.operate()
        self.assert_has(truth or self.moments[-1].rows)

    def deleted_home(self):
        self.close()
        shutil.rmtree(self.host.home)
        self.host.home.mkdir()
        self.use("append")
        self.close()
        self.increment("wiped", of_the_board="wiped")
        new = column(self.store, "SELECT content FROM messages")
        self.command("heal", "--accept-loss=true")
        self.assert_the_others_are(self.moments[-1])
        before = self.moments[-1].rows["messages"]
        assert set(before) <= set(rows(self.store)["messages"])
        assert column(self.store, "SELECT count(*) FROM messages") == [len(before) + len(new)]

    def restore(self):
        self.use("append")
        self.tick()
        self.close()
        if then := self.some_earlier_moment():
            self.operate(operation="restore", restore_from=dates.exactly(then.at))
            self.assert_has(then.rows)
            self.assert_the_others_are(self.moments[-1])

    def some_earlier_moment(self):
        exact = [each for each in self.moments[:-1] if self.must_be_exact(each) and not self.is_muddled(each)]
        return self.rng.choice(exact or [None])

    def damaged_board(self):
        leaves = tree(self.board, self.rng.choice(("tasks", "task_events"))).leaves
        self.board_is_mended(lambda: destroy(self.board, [self.rng.choice(leaves)]), "damaged")

    def lost_board(self):
        self.board_is_mended(self.board.unlink, "wiped")

    def board_is_mended(self, harm, verdict):
        self.close()
        harm()
        self.increment(of_the_board=verdict)
        self.note(board=self.moments[-1].board)
        self.command("heal", "--accept-loss=true")
        self.assert_the_others_are(self.moments[-1])
        self.assert_has(self.moments[-1].rows)

    def emptied_memory(self):
        before = self.moments[-1]
        put(self.host.home, {MEMORY: ""})
        told = self.increment()["files"]["went_back"]
        self.note(is_saved=True)
        self.command("restore", "--in-place", "--file", MEMORY, "--at", re.search(r"(/\S+) has it", told)[1])
        self.assert_the_others_are(before)

    def restore_the_others(self):
        self.tick()
        self.close()
        if then := self.some_earlier_moment():
            named = [f"--file={each}" for each in (BOARD, *OWN)]
            self.command("restore", "--in-place", *named, "--at", dates.exactly(then.at), "--accept-loss=true")
            # As in the store, an id is never given out twice.
            counters = {"sqlite_sequence": rows(self.board)["sqlite_sequence"]}
            self.assert_the_others_are(then._replace(board={**then.board, **counters}))
            self.assert_has(self.moments[-1].rows)

    def lost_host(self):
        self.upload()
        self.use("append")
        self.tick()
        self.close()
        shutil.rmtree(self.offsite.lose_the_home())
        self.host_lost_at = time.time()
        self.offsite.rebuild(confirm=["one"])
        self.assert_has(self.sent.rows)
        self.assert_the_others_are(self.sent)

    # The judge.

    def must_be_exact(self, moment):
        return moment.is_saved and moment.at > max(self.host_lost_at, time.time() - KEPT.increments + TICK)

    def is_muddled(self, moment):
        """Among so few points, it may not show which of two had the wrong time."""
        return any(since <= moment.at <= until for since, until in self.muddled)

    def judge(self, moment, part, scratch):
        is_far = moment.at < self.host_lost_at
        where = self.offsite.store() if is_far else store_at(self.store)
        where, truth = (
            {"rows": where, "board": where.database(BOARD), "files": where.files}[part],
            getattr(moment, part),
        )
        try:
            source, chosen = choice.choose(where, dates.exactly(moment.at)).fetched(where, str(scratch))
        except StatedbError as error:
            assert error.code == "no_copy" and not self.must_be_exact(moment), error
            return "gone"
        report, differing = compare(where, source, truth, scratch / "chosen")
        if not differing:
            return "exact"
        said = [*chosen.gaps, *report.get("in_doubt", ()), *(each for each in chosen.notes if "No backup has" in each)]
        is_excused = not self.must_be_exact(moment) or (self.is_muddled(moment) and "clock was wrong" in str(said))
        # A wrong run can outnumber all the points before it. The other point that is named must then be the truth.
        if not is_excused and (other := re.search(r"nearer to that time: (/\S+),", str(said))):
            is_excused = not compare(where, other[1], truth, scratch / "named")[1]
        assert said and is_excused, f"{moment.step}, {part}: {differing} in {chosen}: {said}"
        return "differs"


def compare(where, source, truth, scratch):
    """Restores a point. Returns the report, and the tables or files that differ from the truth."""
    scratch.mkdir()
    if where.is_files:
        state = states.FilesState(unpack(source, str(scratch)).path, choice.Choice(source))
        got = {each.path: (each.mode, state.read(each)) for each in state.entries() if each.kind == states.FILE}
        return {}, [name for name in {*got, *truth} if name.startswith(OWN) and got.get(name) != truth.get(name)]
    found, options = to_file.sources_for(where, source, ())
    report = recover.build([source], found, str(scratch), options=options)
    assert report["verified"], report["problems"]
    # The id counter may be higher, since a restore never lets an id be given out twice.
    got = rows(scratch / recover.BUILT)
    return report, [name for name in {*got, *truth} - {"sqlite_sequence"} if got.get(name) != truth.get(name)]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + SEEDS))
def test_each_point_restores_to_the_truth_of_its_time_or_says_how_it_differs(
    chats, built_once, in_process, clock, tmp_path, seed
):
    board(built_once, chats.parent / BOARD)
    rng = random.Random(seed)
    accidents = [ACCIDENTS[2 * seed % len(ACCIDENTS)], ACCIDENTS[(2 * seed + 1) % len(ACCIDENTS)]]
    accidents[1] = accidents[1] if seed < len(ACCIDENTS) // 2 else rng.choice(ACCIDENTS)
    planned = PLANNED if seed >= len(ACCIDENTS) // 2 else ()
    if planned:
        add_ended(chats, "ancient", 6)
        confide(chats, PRIVATE)
    steps = [*rng.sample(USES, 4), *ROUTINE, rng.choice(ROUTINE[3:]), *accidents, *planned]
    rng.shuffle(steps)
    with Host(chats.parent) as host:
        life = Life(host, clock, rng)
        try:
            life.tick()
            for life.step in steps:
                print(life.step)
                life.use(life.step, rng.choice(USES[:4])) if life.step in USES else getattr(life, life.step)()
                life.tick()
            life.use("append")  # right after an operation, `latest` means the store from before it
            life.tick()
        finally:
            life.close()
    life.assert_no_trace()
    far = [each for each in life.moments if each.at < life.host_lost_at]
    # Each of those takes restic several calls.
    asked = [*rng.sample(far, min(3, len(far))), *life.moments[len(far) :]]
    home = store_at(chats)
    for part, where in {"rows": home, "board": home.database(BOARD), "files": home.files}.items():
        verdicts = []
        for moment in asked:
            (tmp_path / "judged").mkdir()
            verdicts.append(life.judge(moment, part, tmp_path / "judged"))
            shutil.rmtree(tmp_path / "judged")
        latest, truth = choice.choose(where, "latest").source, getattr(life.moments[-1], part)
        assert "exact" in verdicts and not compare(where, latest, truth, tmp_path / part)[1]
