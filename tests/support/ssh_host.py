"""A container with systemd, cron and SSH as a host of its own, in an inventory that only says how to connect."""

import json
import shlex
import subprocess
import uuid

from testbed import podman
from testbed.hermes import REPO, TESTBED
from tests.support.host import ansible, wait_for

WEBHOOK = [{"type": "webhook", "url": "http://127.0.0.1:18090/hook"}]


class SshHost:
    def __init__(self, folder, *options, image=podman.IMAGE):
        self.folder, self.name, self._key = folder, f"statedb-{uuid.uuid4().hex[:12]}", folder / "operator"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self._key], check=True)
        self._command = podman.run(
            *("--detach", f"--name={self.name}", "--systemd=always", "--dns=none", "--cgroupns=private"),
            *("--cap-add=SYS_PTRACE,SYS_ADMIN", "--publish=127.0.0.1::22", *podman.sharing_bytecode(), *options),
            *(f"--volume={self._key}.pub:/etc/ssh/operator.pub:ro", f"--volume={TESTBED}:/opt/statedb/testbed:ro"),
            image=image,
        )

    def __enter__(self):
        subprocess.run(self._command, check=True, stdout=subprocess.DEVNULL)
        try:
            self._port = subprocess.check_output(["podman", "port", self.name, "22"], text=True).split(":")[-1].strip()
            self.until("systemctl is-system-running | grep -qx 'running\\|degraded'")
            self.sh("systemd-run --uid=nobody python3 /opt/statedb/testbed/fake_services.py")
            self.sh("touch /alerts; systemd-run python3 /opt/statedb/testbed/receiver.py 18090 /alerts")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        subprocess.run(["podman", "rm", "--force", "--time=0", self.name], check=True, stdout=subprocess.DEVNULL)

    def attempt(self, script, user="root", stdin=subprocess.DEVNULL):
        command = ["podman", "exec", "-i", f"--user={user}", "--workdir=/opt/statedb", self.name, "bash", "-ec", script]
        return subprocess.run(command, stdin=stdin, capture_output=True, text=True)

    def sh(self, script, **options):
        done = self.attempt(script, **options)
        assert not done.returncode, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def until(self, script, patience=120):
        self.sh(f"timeout {patience} bash -c {shlex.quote(f'until {script}; do sleep 0.3; done')}")

    def python(self, code, **options):
        """Gives the value of its last line."""
        *before, last = code.splitlines()
        lines = ["import json, sqlite3", "from pathlib import Path", *before, f"print(json.dumps({last}))"]
        return json.loads(self.sh(shlex.join(["python3", "-B", "-c", "\n".join(lines)]), **options))

    def damage(self, store, **options):
        """Of a stopped store, and so that messages can still be written."""
        self.python(
            "from testbed import incident\n"
            f"db = sqlite3.connect({store!r}); db.execute('PRAGMA wal_checkpoint(TRUNCATE)'); db.close()\n"
            f"incident.damage(Path({store!r}), tables=['async_delegations'], trigram_pages=0) and None",
            **options,
        )

    def say(self, word):
        """To the real gateway, which stores the word and the answer."""
        self.python(f"from testbed import fake_services\nfake_services.say({word!r})")

    def messages(self, store):
        """Read from a copy, so that no sidecar of root's appears."""
        self.sh(f"rm -rf /root/read; mkdir /root/read; cp {store} /root/read; cp {store}-wal /root/read || true")
        query = "SELECT id || ' ' || role || ' ' || hex(content) FROM messages"
        rows = self.python(f"sqlite3.connect('/root/read/state.db').execute({query!r}).fetchall()")
        return {row for (row,) in rows}

    def assert_stores(self, store, word):
        self.say(word)
        wait_for(lambda: [row for row in self.messages(store) if f"echo {word}".encode().hex().upper() in row])

    def alerts(self):
        return [json.loads(line)["body"] for line in self.sh("cat /alerts").splitlines()]

    def play(self, playbook, *arguments, login="ops", status=0, hosts=None, **variables):
        """Gives what the operator reads. `hosts` gives this machine several names, each with its own variables."""
        connection = {
            "ansible_host": "127.0.0.1",
            "ansible_port": int(self._port),
            "ansible_user": login,
            "ansible_ssh_private_key_file": str(self._key),
            "ansible_ssh_extra_args": "-o UserKnownHostsFile=/dev/null -o IdentitiesOnly=yes",
            "ansible_host_key_checking": False,
            "ansible_pipelining": True,
        }
        settings = {"report_dir": str(self.folder / "reports"), "settle_seconds": 1, **variables}
        host = {**connection, **{f"statedb_{name}": value for name, value in settings.items()}}
        named = {name: {**host, **own} for name, own in (hosts or {"one": {}}).items()}
        (self.folder / "hosts.json").write_text(json.dumps({"hermes": {"hosts": named}}))
        run = ansible(
            "ansible-playbook", "-i", self.folder / "hosts.json", REPO / "playbooks" / f"{playbook}.yml", *arguments
        )
        assert run.returncode == status, run.stdout
        return run.stdout

    def health(self, **options):
        self.play("health", **options)
        (store,) = json.loads((self.folder / "reports" / "health.json").read_text())["stores"]
        return store
