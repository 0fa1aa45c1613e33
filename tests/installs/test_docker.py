"""Hermes under Docker and compose, on a host that has no Hermes of its own, and another SQLite."""

import json
import shutil
import subprocess

import pytest

from testbed import podman
from testbed.hermes import REPO
from tests.support.host import wait_for
from tests.support.ssh_host import WEBHOOK, SshHost
from tests.support.upgrades import next_release

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("docker")]

COMPOSE = "docker compose --project-directory /srv/hermes"
VOLUME = "/var/lib/docker/volumes/hermes_data/_data"
SNAPSHOTS = "/var/lib/statedb/*/default/state-db-snapshots"
JOBS = "python3 /root/.local/state/statedb/*/statedb.pyz"
UNIT = """[Service]
WorkingDirectory=/srv/hermes
ExecStart=/usr/bin/docker compose up
ExecStop=/usr/bin/docker compose down
Restart=always
"""
FILL = """
from pathlib import Path
import hermes_state
from testbed import fake_services, hermes
home = Path("/opt/data")
hermes.fill(home, sessions=8, messages=100)
hermes.write_config(home, model_port=fake_services.MODEL_PORT, irc_port=fake_services.IRC_PORT)
db = hermes_state.SessionDB()
db.create_session("picture", "cli")
db.append_message("picture", "user", [{"type": "text", "text": "what is in this picture"}])
db.close()
"""


class DockerHost(SshHost):
    def build_image(self):
        root = subprocess.check_output(["podman", "image", "mount", podman.IMAGE], text=True).strip()
        pack = ["tar", "-C", root, "-c", r"--transform=s#^\./opt/hermes#&/.venv#S", "--exclude=./usr/share/[dlm]*", "."]
        try:
            with subprocess.Popen(pack, stdout=subprocess.PIPE) as tar:
                self.sh("docker import - statedb-base", stdin=tar.stdout)
        finally:
            subprocess.run(["podman", "image", "unmount", podman.IMAGE], check=True, stdout=subprocess.DEVNULL)
        self.sh("DOCKER_BUILDKIT=0 docker build --network=none --tag hermes-agent testbed/docker")
        self.sh(
            "docker run --rm --network=none -v /srv/seed:/opt/data -v /opt/statedb:/opt/statedb -w /opt/statedb "
            f"-e STATEDB_TEST_HERMES_PYTHON=/opt/hermes/.venv/bin/python --entrypoint python hermes-agent -c '{FILL}'"
        )

    def install(self, home, data=None, *, owner=0, **variables):
        """With a sound store. Nothing is started."""
        self.home, self.store = home, f"{home}/state.db"
        settings = " ".join(f"{name}={value}" for name, value in {"DATA": data or home, **variables}.items())
        self.sh("install -D testbed/docker/compose.yml /srv/hermes/compose.yml")
        self.sh(f"printf '%s\\n' {settings} >/srv/hermes/.env")
        self.sh(f"{COMPOSE} create; mkdir -p {home}; cp -a /srv/seed/. {home}; chown -R {owner}:{owner} {home}")

    def up(self):
        self.sh(f"{COMPOSE} up --detach")
        self.assert_stores(self.store, "before")

    def recover(self, **variables):
        """Hermes has lost nothing, was not cut short, and stores again."""
        before = self.messages(self.store)
        self.sh(f"rm -f {self.home}/killed")
        said = self.play("recover", **variables)
        assert "Recovered: " in said and "Hermes wrote to it and searched it" in said, said
        self.assert_stores(self.store, "after")
        assert before < self.messages(self.store)
        self.sh(f"test ! -e {self.home}/killed")
        return said

    def started_at(self, name):
        return self.sh(f"date +%s%N -d $(docker inspect -f '{{{{.State.StartedAt}}}}' {name})")

    def clear(self):
        self.sh(
            "crontab -r || true; crontab -u agent -r || true; while pgrep -f 'statedb[.]pyz'; do sleep 0.2; done;"
            "systemctl stop agents || true; docker ps -aq | xargs -r docker rm -f; docker volume prune -af; : >/alerts;"
            "rm -rf /srv/hermes /var/lib/statedb /{root,home/agent}/.{hermes,local,statedb}"
        )


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docker")
    (folder / "data").mkdir()
    with DockerHost(
        folder, "--privileged", f"--volume={folder}/data:/var/lib/docker", image=podman.DOCKER_IMAGE
    ) as host:
        host.build_image()
        yield host
    shutil.rmtree(folder / "data")


@pytest.fixture
def docker(daemon):
    yield daemon
    daemon.clear()


@pytest.mark.parametrize(
    ("home", "data", "ids", "owner"),
    [(VOLUME, "data", {}, "10000:10000"), ("/root/.hermes", None, {"PUID": 1000, "PGID": 100}, "1000:100")],
    ids=["named volume", "bind mount in a closed folder"],
)
def test_from_health_to_recovery(docker, tmp_path, home, data, ids, owner):
    modes = "stat -c %a:%u:%g /root /var/lib/docker /var/lib/docker/volumes"
    docker.install(home, data, **ids)
    docker.up()
    closed = docker.sh(modes)
    assert docker.attempt(f"setpriv --reuid {owner.split(':')[0]} --regid 100 --clear-groups ls {home}").returncode

    assert "pulled 1 of 1" in docker.play("snapshot", pull_dir=str(tmp_path))
    assert "passed: " in docker.play("drill")
    docker.play("watchdogs", alerts=WEBHOOK)
    # Cron may be at the same work.
    wait_for(lambda: docker.attempt(f"{JOBS} run").stdout.startswith("No problem is known"), 150)
    store = docker.health()
    assert (store["verdict"], store["path"], store["watchdog"]) == ("healthy", docker.store, "ok")
    assert not store["not_checked"]

    docker.sh(f"{COMPOSE} stop; test -e {home}/killed")
    docker.damage(docker.store)
    # In the wrong order, which a recovery must not repeat.
    docker.sh("docker start hermes-dashboard hermes")
    alerts = wait_for(lambda: docker.attempt(f"{JOBS} run health") and docker.alerts(), 150)
    assert "is damaged" in alerts[0]["headline"]
    docker.assert_stores(docker.store, "meanwhile")

    assert "(container hermes, container hermes-dashboard)" in docker.recover()
    assert docker.started_at("hermes") < docker.started_at("hermes-dashboard")
    assert docker.sh(f"find {home}/state* -printf '%U:%G\\n' | sort -u") == owner
    assert docker.sh(modes) == closed
    assert not docker.sh(f"find {home}/ -name 'state-db-*' -o -name '.statedb*'")


def about_the_store(docker):
    return [each for each in docker.alerts() if each["topic"] == "store"]


def test_cron_heals_it(docker):
    docker.install(VOLUME, "data", owner=10000)
    docker.up()
    docker.play("watchdogs", alerts=WEBHOOK, heal="lossless")
    docker.sh("systemctl stop cron; while pgrep -f 'statedb[.]pyz'; do sleep 0.2; done")
    docker.sh(f"{JOBS} run increment; ls {SNAPSHOTS}/increments/*/chain.json")
    before = docker.messages(docker.store)
    docker.sh(f"{COMPOSE} stop")
    docker.damage(docker.store)
    docker.sh(f"{COMPOSE} start")
    docker.assert_stores(docker.store, "meanwhile")
    docker.sh("systemctl start cron")

    begins, healed = wait_for(lambda: len(found := about_the_store(docker)) > 1 and found[:2], 300)

    assert begins["headline"] == "the store has a fault, and its healing begins", docker.alerts()
    assert healed["headline"] == "the store was healed" and "container hermes" in healed["text"], docker.alerts()
    docker.assert_stores(docker.store, "after")
    assert before < docker.messages(docker.store) and not docker.sh("find /etc/sudoers.d -name 'statedb*'")


def test_a_volume_whose_containers_are_stopped_replaced_or_gone(docker):
    docker.install(VOLUME, "data", owner=10000)
    docker.play("watchdogs", alerts=WEBHOOK, scheduler="none")
    ask = "import sqlite3; print(sqlite3.sqlite_version)"
    image = docker.sh(f"docker run --rm --network=none --entrypoint python hermes-agent -c '{ask}'")
    assert image != docker.python("sqlite3.sqlite_version")

    for change in ("true", f"{COMPOSE} create --force-recreate", f"{COMPOSE} down"):
        docker.sh(f"{change}; rm -rf {SNAPSHOTS}; {JOBS} run")
        manifests = f"Path('/').glob('{SNAPSHOTS[1:]}/*.json')"
        assert docker.python(f"[json.loads(each.read_text())['sqlite_version'] for each in {manifests}]") == [image]
    assert not docker.alerts()
    assert docker.health()["verdict"] == "healthy"

    # A link of the Hermes user's leads root nowhere.
    snapshots = docker.sh(f"echo {SNAPSHOTS}")
    docker.sh(f"mv {snapshots} {VOLUME}/kept; mkdir -m 755 /srv/hermes/roots; ln -s /srv/hermes/roots {snapshots}")
    assert "10000 cannot write" in docker.attempt(f"{JOBS} run snapshot").stdout
    docker.sh(f"rmdir /srv/hermes/roots; rm {snapshots}; mv {VOLUME}/kept {snapshots}")

    docker.sh(f"{COMPOSE} create")
    original = docker.messages(docker.store)
    docker.play("maintenance")
    docker.play("reset", confirm="one")
    assert not docker.messages(docker.store)
    docker.play("rollback")
    assert docker.messages(docker.store) == original
    docker.sh(f"rm {docker.store}")
    docker.play("restore", restore_from="latest", accept_loss=True)
    assert docker.messages(docker.store) == original


def test_a_lost_volume_is_rebuilt_onto_a_new_one(docker):
    """The repository is a folder that only root can write, and restic is a later release than on the other hosts."""
    offsite = {"repository": "/srv/hermes/second-disk", "password": "s3cr3t"}
    docker.install(VOLUME, "data", owner=10000)
    docker.play("watchdogs", offsite=offsite, scheduler="none")
    docker.sh(f"{JOBS} run offsite")
    before, settings = docker.messages(docker.store), docker.sh(f"cat {VOLUME}/config.yaml")
    docker.sh(f"{COMPOSE} down --volumes; rm -r /root/.local; {COMPOSE} create; test ! -e {docker.store}")

    said = docker.play("rebuild", offsite=offsite, scheduler="none")

    assert "Started container hermes" in said and "s3cr3t" not in said, said
    docker.assert_stores(docker.store, "after")
    assert before < docker.messages(docker.store) and docker.sh(f"cat {VOLUME}/config.yaml") == settings
    assert docker.sh(f"find {VOLUME} -printf '%U:%G\\n' | sort -u") == "10000:10000"

    # An archive on another disk comes back through the container, also once that disk is no longer named.
    docker.sh("install -d -o 10000 /var/lib/docker/disk /mnt/disk; mount --bind /var/lib/docker/disk /mnt/disk")
    assert "Archived: " in docker.play("maintenance", archive_after="2d", snapshot_dir="/mnt/disk")
    assert before - docker.messages(docker.store)
    left = json.loads(docker.sh("cat /mnt/disk/*/default/archived/*/left.json"))["conversations"]
    docker.play("restore", sessions=left)
    assert before < docker.messages(docker.store)


def test_a_container_that_is_up_without_its_gateway(docker):
    docker.install(VOLUME, "data")
    docker.damage(docker.store)
    docker.up()
    docker.sh("docker exec hermes /command/s6-svc -d /run/service/gateway-default")
    docker.until("! pgrep -f 'bin/[h]ermes gateway run'")
    assert "gateway_down" in [each["check"] for each in docker.health(status=2)["advisories"]]
    # After this exit status, s6 leaves the gateway down.
    fails = 'import sys; "--replace" in sys.argv and sys.exit(78)'
    docker.sh(f"docker exec hermes sed -i '1a {fails}' /opt/hermes/.venv/bin/hermes")

    said = docker.play("recover", start_timeout=8, status=2)

    assert "the gateway does not run in its container" in said and "Recovered" not in said
    assert docker.sh("docker inspect -f '{{.State.Running}}' hermes") == "true"


def test_a_unit_that_runs_compose_down_and_a_gateway_without_supervision(docker):
    docker.install("/home/agent/.hermes", PUID=1000, PGID=1000, HERMES_GATEWAY_NO_SUPERVISE=1)
    # Else each boot would start a supervised one too.
    docker.sh(f"""echo '{{"desired_state": "stopped"}}' >{docker.home}/gateway_state.json""")
    docker.damage(docker.store)
    docker.sh(f"echo '{UNIT}' >/etc/systemd/system/agents.service; systemctl daemon-reload; systemctl start agents")
    docker.assert_stores(docker.store, "before")
    old = docker.sh("docker inspect -f '{{.Id}}' hermes")

    assert "(agents.service, container hermes, container hermes-dashboard)" in docker.recover()

    assert docker.sh("docker inspect -f '{{.Id}}' hermes") != old


@pytest.fixture
def image_with(docker):
    """Builds the next release's image, and returns the command that gives it the tag in compose.yml."""
    module = "/opt/hermes/.venv/lib/python3.11/site-packages/hermes_state.py"
    source = docker.sh(f"docker run --rm --network=none --entrypoint cat hermes-agent {module}")

    def build(name, **faults):
        (docker.folder / "next.py").write_text(next_release(source, **faults))
        with (docker.folder / "next.py").open() as text:
            docker.sh("mkdir -p /srv/next; cat >/srv/next/next.py", stdin=text)
        docker.sh(f"printf 'FROM older\\nCOPY next.py {module}\\n' >/srv/next/Dockerfile")
        docker.sh(f"DOCKER_BUILDKIT=0 docker build --network=none --tag {name} /srv/next")
        return f"docker tag {name} hermes-agent"

    docker.sh("docker tag hermes-agent older")
    yield build
    docker.sh("docker tag older hermes-agent")


def assert_runs(docker, image, before):
    running = docker.sh("docker inspect -f '{{.Image}} {{.State.Running}}' hermes hermes-dashboard").splitlines()
    assert running == [docker.sh(f"docker image inspect -f '{{{{.Id}}}} true' {image}")] * 2
    docker.assert_stores(docker.store, image)
    assert before < docker.messages(docker.store)
    marks = docker.python("sqlite3.connect('/root/read/state.db').execute('SELECT key FROM state_meta').fetchall()")
    assert (["has_tempers"] in marks) == (image != "older")


def test_an_upgrade_replaces_the_containers_and_a_bad_image_is_taken_back(docker, image_with):
    docker.install(VOLUME, "data", owner=10000)
    docker.up()
    before, back = docker.messages(docker.store), f"docker tag older hermes-agent && {COMPOSE} up --no-start"
    bad = image_with("bad", migration="db.execute('DELETE FROM messages WHERE id < 3')")

    said = docker.play("upgrade", upgrade_command=f"{bad} && {COMPOSE} up --no-start", downgrade_command=back, status=2)

    assert "lacks 2 messages" in said and "The old Hermes serves again" in said, said
    assert_runs(docker, "older", before)

    said = docker.play("upgrade", upgrade_command=f"{image_with('newer')} && {COMPOSE} up -d", downgrade_command=back)

    assert "Hermes was upgraded" in said and "as root" in said, said
    assert_runs(docker, "newer", before)
    assert not docker.sh(f"find {VOLUME}/ -name 'state-db-*' -o -name 'state.db*' ! -uid 10000")


def test_an_upgrade_of_containers_that_a_unit_makes_at_each_start(docker, image_with):
    docker.install("/home/agent/.hermes", PUID=1000, PGID=1000)
    docker.sh(f"echo '{UNIT}' >/etc/systemd/system/agents.service; systemctl daemon-reload; systemctl start agents")
    docker.assert_stores(docker.store, "before")
    before = docker.messages(docker.store)

    assert "Hermes was upgraded" in docker.play("upgrade", upgrade_command=image_with("newer"))
    assert_runs(docker, "newer", before)

    since = docker.messages(docker.store)
    assert "taken back" in docker.play("upgrade", go_back=True, downgrade_command="docker tag older hermes-agent")
    assert_runs(docker, "older", since)


def test_a_stopped_leftover_does_not_own_a_native_home(docker):
    docker.install("/home/agent/.hermes", owner=1000, PUID=1234)

    store = docker.health()
    docker.play("watchdogs")

    assert (store["user"], store["verdict"]) == ("agent", "healthy")
    assert "statedb.pyz" in docker.sh("crontab -u agent -l")

    # Once the container is Hermes' again, root's jobs take over, with the memory.
    def first_seen(user_home):
        memory = json.loads(docker.sh(f"cat {user_home}/.local/state/statedb/*/memory.json"))
        return memory["profiles"]["default"]["first_seen"]

    before = first_seen("/home/agent")
    docker.sh(f"sed -i s/1234/1000/ /srv/hermes/.env; {COMPOSE} create")
    docker.play("watchdogs")
    assert first_seen("/root") == before
    assert not docker.sh("crontab -u agent -l") and "statedb.pyz" in docker.sh("crontab -l")
    docker.play("watchdogs", watchdogs="absent")
    assert not docker.sh("crontab -l")


FENCE = """
import sys
sys.path.insert(0, "/srv")
from module_utils.hermes import discovery, fence, service_discovery, services, store
from module_utils.host import holders
home = discovery.store_at("/root/.hermes/state.db", store.Wanted())
running = service_discovery.running(home, services.Controls(), holders.scan(home.path))
"""
AT_BOOT = """[Service]
Type=oneshot
RemainAfterExit=yes
WorkingDirectory=/srv/hermes
ExecStart=/usr/bin/docker compose up --detach
"""


def test_a_fence_outlasts_the_daemon_and_is_lifted_exactly(docker):
    with subprocess.Popen(["tar", "-C", REPO, "-c", "module_utils"], stdout=subprocess.PIPE) as tar:
        docker.sh("tar -C /srv -x", stdin=tar.stdout)
    docker.install("/root/.hermes")
    docker.sh(f"echo '{AT_BOOT}' >/etc/systemd/system/agents.service; systemctl daemon-reload; systemctl start agents")
    docker.sh("docker update --restart=always hermes; docker update --restart=on-failure:3 hermes-dashboard")
    docker.assert_stores(docker.store, "before")
    docker.sh("printf '@reboot cd /srv/hermes && docker compose up -d\\n@reboot docker start db\\n' | crontab -")
    settings = "docker inspect -f '{{.HostConfig.RestartPolicy}}' hermes hermes-dashboard; find /etc/systemd/system"
    settings += "; crontab -l"
    before = docker.sh(settings)

    for _ in range(2):  # the second must not take the first one's work for the operator's policy
        barred = docker.python(FENCE + "fence.put_up(home, [running], 'a move to two')")
    assert barred.pop() == "line 1 of the crontab of root" and docker.sh("crontab -l").startswith("#statedb-fence")
    assert sorted(barred) == ["agents.service", "container hermes", "container hermes-dashboard"]
    assert "docker update --restart=on-failure:3 hermes-dashboard" in docker.python(FENCE + "fence.how_to_lift(home)")
    docker.sh("systemctl stop agents; docker stop hermes hermes-dashboard; systemctl restart docker")
    assert docker.attempt("systemctl start agents").returncode and not docker.sh("docker ps --quiet")

    assert docker.python(FENCE + "fence.lift(home)") and docker.sh(settings) == before
    docker.sh("systemctl start agents")
    docker.assert_stores(docker.store, "after")


def test_a_home_moves_from_a_volume_to_another_container(docker):
    docker.install(VOLUME, "data", owner=10000)
    docker.up()
    other = "/srv/hermes/other"
    docker.sh(
        f"mkdir {other}; docker create --name second --restart=always --network=host -e PUID=1000 -e PGID=100 "
        f"-v {other}:/opt/data hermes-agent gateway run"
    )
    hosts = {"a": {"statedb_hermes_home": VOLUME}, "b": {"statedb_hermes_home": other}}
    states = "docker inspect -f '{{.State.Running}} {{.HostConfig.RestartPolicy.Name}}' hermes second"
    before = docker.messages(docker.store)

    said = docker.play("move", "-e", "statedb_move_from=a statedb_move_to=b", hosts=hosts, scheduler="none")

    assert "Hermes serves (container second)" in said, said
    assert docker.sh(states).splitlines() == ["false no", "true always"]
    docker.assert_stores(f"{other}/state.db", "after")
    assert before < docker.messages(f"{other}/state.db")
    assert docker.sh(f"find {other} -printf '%U\\n' | sort -u") == "1000"


def test_userns_remap(docker):
    """The last, since it leaves the daemon so."""
    docker.sh(
        "docker save hermes-agent >/var/lib/docker/image.tar;"
        """sed -i 's/{/{"userns-remap": "default", /' /etc/docker/daemon.json; systemctl restart docker;"""
        "docker load </var/lib/docker/image.tar"
    )
    # Such a container cannot have the host's network, so this gateway has nobody to talk to.
    run = "docker run --detach --network=none --name hermes -v data:/opt/data hermes-agent gateway run"
    docker.sh("docker volume create data")
    docker.home = docker.sh("docker volume inspect -f '{{.Mountpoint}}' data")
    docker.store, owner = f"{docker.home}/state.db", docker.sh(f"stat -c %u {docker.home}")
    docker.sh(f"cp /srv/seed/state.db {docker.home}")
    docker.damage(docker.store)
    docker.sh(f"cp /srv/seed/config.yaml {docker.home}; chown -R {owner}:{owner} {docker.home}; {run}")
    docker.until(f"grep -qs running {docker.home}/gateway_state.json && test -e {docker.store}-wal")
    before = docker.messages(docker.store)

    assert "Hermes wrote to it and searched it" in docker.play("recover")

    assert docker.messages(docker.store) == before
    assert int(docker.sh(f"stat -c %u {docker.store}")) == int(owner) + 10000 > 10000
