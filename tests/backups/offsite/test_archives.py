"""Archives go off the host, outlast its retention, and come back."""

import shutil
import time

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.archived import write
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import archived, upkeep
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite.place import listed

from tests.support.archiving import ARCHIVE, DAY, archives_of, backdate, sessions, spoil, whole
from tests.support.host import Host


def test_an_archive_survives_damage_retention_and_the_loss_of_the_host(offsite, chats, tmp_path):
    names = [f"old-{number}" for number in range(19)]
    backdate(chats, names)
    before = whole(chats, "old-3")
    offsite.back_up()
    with Host(chats.parent) as host:
        assert host.recover(**ARCHIVE)["outcome"] == "recovered"
        (archive,) = archives_of(chats)
        assert "sent the archive" in str(offsite.back_up()["summary"])
        for accident in (spoil, lambda each: shutil.rmtree(each.folder)):
            accident(archive)
            assert "fetched the archive" in str(offsite.back_up()["summary"])
            assert not archive.problem() and archive.left() == set(names)
        assert drill.drill(offsite.store())["passed"]
        upkeep.forget(offsite.place, [each.id for each in listed(offsite.store())[0].archives()], patience=0)
        assert f"no longer has the archive {archive.record['name']}" in drill.drill(offsite.store())["summary"][-1]
        offsite.back_up()
        write.drop(archive, ["old-0"], str(tmp_path))
        offsite.back_up()
        there = offsite.place
        assert archived.superseded(there) == [each.id for each in there.archives() if each.revision == 1] != []
        upkeep.remove(there, upkeep.expired(there.copies(), 0, time.time() + 999 * DAY), patience=0)

        offsite.lose_the_home()
        assert "1 archive, with 18 conversations" in offsite.rebuild()
        assert sessions(chats) == {"old-19"} and archives_of(chats)[0].left() == set(names[1:])
        assert host.recover(operation="restore", sessions=["old-3"])["outcome"] == "recovered"
    assert whole(chats, "old-3") == before


def test_archiving_nearly_everything_is_no_collapse(offsite, chats):
    backdate(chats, [f"old-{number}" for number in range(19)])
    offsite.back_up()
    with Host(chats.parent) as host:
        assert host.recover(**ARCHIVE)["outcome"] == "recovered"
    offsite.back_up()
    offsite.lose_the_home()
    assert not offsite.plan()["problem"]


def test_a_rebuild_says_that_an_archive_never_got_there(offsite, chats):
    backdate(chats, ["old-0"])
    with Host(chats.parent) as host:
        assert host.recover(**ARCHIVE)["outcome"] == "recovered"
    spoil(archives_of(chats)[0])
    assert "An archive could not be sent" in str(offsite.back_up(complete=False))
    offsite.lose_the_home()
    assert "WARNING: The last upload could not send every archive" in offsite.rebuild()
