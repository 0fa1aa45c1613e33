"""A search through the catalog playbook: its text reaches the screen, and nothing else."""

import json
import shutil

from tests.support.conversations import delete, say
from tests.support.host import Host, ansible, printed
from tests.support.increments import increment
from tests.support.stores import column

TEMPLATE = "{{ 6 * 7 }} {% broken"


def test_from_some_words_to_a_restored_conversation(chats, tmp_path, monkeypatch):
    other = chats.parent / "profiles" / "work" / "state.db"
    other.parent.mkdir(parents=True)
    shutil.copy(chats, other)
    say(other, "lost", f"zebra {TEMPLATE} grazes", title="{{ okapi }}")
    increment(other)
    delete(other, "lost")
    monkeypatch.setenv("ANSIBLE_LOG_PATH", str(tmp_path / "ansible.log"))
    with Host(chats.parent) as host:
        done = host.play("catalog", "-vvv", "-e", json.dumps({"statedb_find": f"ZEBRA {TEMPLATE}"}))
        assert done.returncode == 0, done.stdout
        assert "lost  {{ okapi }}" in done.stdout and f"> zebra {TEMPLATE} grazes" in done.stdout
        logged = (tmp_path / "ansible.log").read_text().lower()
        assert '"id": "lost"' in logged and not any(each in logged for each in ("zebra", "okapi", "grazes"))

        command = printed(done.stdout)[-1]
        assert printed(host.play("catalog", statedb_find_deleted=True).stdout) == [command]
        restored = ansible(*command)
        assert restored.returncode == 0, restored.stdout
        assert column(other, "SELECT title FROM sessions WHERE id = 'lost'") == ["{{ okapi }}"]
        assert not column(chats, "SELECT id FROM sessions WHERE id = 'lost'")
