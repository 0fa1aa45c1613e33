"""A home whose backups and incidents are of every kind, an erasure, and a search of all that is on the disk."""

import gzip
import io
import shutil
from contextlib import redirect_stdout

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import profile
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import Journal

from testbed.hermes import hermes_python
from testbed.host_state import kept_for, snapshots_of
from tests.support.archiving import ARCHIVE, add_ended, archives_of, backdate, sessions, whole
from tests.support.conversations import hold, leaves_with, said
from tests.support.erasing import erase
from tests.support.host import Host
from tests.support.increments import restored
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import destroy
from tests.support.traces import SECRET, TRACE, confide, delete_carelessly, files_with

pytestmark = pytest.mark.slow

IDS = ("archived", "deleted", "in-use")


def kind_of(path):
    places = [each for each in ("archived", "increments", "replaced", "capture") if each in path.parts]
    return places[0] if places else "lean" if ".lean-" in path.name else "full" if path.suffix == ".gz" else path.name


def test_after_an_erasure_no_file_has_a_byte_of_the_text(chats, tmp_path):
    def tick():
        assert profile.increment(store_at(chats), Journal.has_installed)["verdict"] == "healthy"

    def of_others():
        return [each for each in said(chats) if each[0] not in IDS]

    for each in IDS:
        confide(chats, each)
    backdate(chats, ["archived"])
    add_ended(chats, "ancient", 2)
    ancient, past = whole(chats, "ancient-0"), {}
    snapshot(chats, label="first")
    past["first"] = of_others()
    with Host(chats.parent) as host:
        tick()
        assert host.recover(settle_seconds=0, **ARCHIVE)["outcome"] == "recovered"
        assert "archived" not in sessions(chats)
        tick()
        confide(chats, "in-use")
        hold(chats, "later")
        tick()
        delete_carelessly(chats, "deleted")
        snapshot(chats, lean=True, label="lean")
        past["lean"] = of_others()
        hold(chats, "unsaved", 1, 60)
        destroy(chats, leaves_with(chats, "unsaved-0 turn 30:"))
        assert host.recover(settle_seconds=0, accept_loss=-1)["outcome"] == "recovered"
        output = snapshots_of(chats.parent) / "then.db"
        words = ["restore", chats.parent, "--at=first", f"--output={output}", f"--hermes-python={hermes_python()}"]
        with redirect_stdout(io.StringIO()):
            assert not main.main(list(map(str, words)))
        before, ours = of_others(), (chats.parent, kept_for(chats.parent))
        assert set(map(kind_of, files_with(TRACE, *ours))) == {
            *("state.db", "full", "lean", "increments", "archived"),
            *("replaced", "capture", "as-built.db", "then.db"),
        }

        controls = (f"--stop-command={host.stop_command}", f"--start-command={host.start_command}")
        status, result = erase(chats.parent, *IDS, more=controls)

        assert (status, result["complete"]) == (0, True), result["summary"]
        assert not files_with(TRACE, tmp_path)
        assert said(chats) == before
        assert sorted(path.name for path in host.incidents[-1].iterdir()) == ["journal.json", "report.json"]
        assert "an erasure" in host.prepare(operation="rollback")["msg"]
        assert {label: said(restored(chats, label)[0]) for label in past} == past
        assert [sorted(each.record["conversations"]) for each in archives_of(chats)] == [["ancient-0", "ancient-1"]]
        assert host.recover(settle_seconds=0, operation="restore", sessions=["ancient-0"])["outcome"] == "recovered"
        assert whole(chats, "ancient-0") == ancient


def test_an_archive_that_was_copied_back_does_not_give_the_conversation(chats, tmp_path):
    confide(chats, "archived")
    backdate(chats, ["archived"])
    with Host(chats.parent) as host:
        host.recover(settle_seconds=0, **ARCHIVE)
        (archive,) = archives_of(chats)
        elsewhere = shutil.copytree(archive.folder, tmp_path / "elsewhere")
        assert SECRET.encode() in gzip.decompress(next(elsewhere.glob("*.gz")).read_bytes())
        assert not erase(chats.parent, "archived")[0]
        shutil.copytree(elsewhere, archive.folder, dirs_exist_ok=True)
        result = host.prepare(operation="restore", sessions=["archived"])
    assert result["outcome"] == "refused" and "has been erased" in result["msg"]
