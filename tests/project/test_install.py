"""Each way to install, made from the files that git knows, and used far from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib
import yaml

from testbed import judge
from testbed.hermes import REPO, hermes_python
from tests.support.ssh_host import SshHost
from tests.support.stores import column, digests

pytestmark = pytest.mark.slow

TOOLS = Path(sys.executable).parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHONPATH"))}
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**environment, "ANSIBLE_NOCOLOR": "1", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def publish(folder):
    """A repository with the checkout as it stands, committed or not, and what is built from it."""
    source = folder / "source"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPO).split("\0")[:-1]:
        if os.path.lexists(REPO / name):
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, source / name, follow_symlinks=False)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "--all"], [*identity, "commit", "--message=All"]):
        run("git", *words, cwd=source)
    run(TOOLS / "ansible-galaxy", "collection", "build", "--output-path", folder, cwd=source)
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, source, cwd=folder)
    # Ansible alone, as a user of ansible-galaxy has it. The tests' own environment can import the checkout.
    pins = ["ansible-core==" + run(TOOLS / "ansible", "--version", cwd=folder).split()[2].rstrip("]")]
    run(*PIP, "wheel", "--wheel-dir", folder / "wheels", *pins, *folder.glob("*.whl"), cwd=folder)


@pytest.fixture(scope="module")
def published(built_once):
    return built_once("published", publish)


def environment_with(folder, published, *requirements):
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv", cwd=folder)
    (ansible_core,) = published.glob("wheels/ansible_core-*.whl")
    pip = [*PIP, "--python", folder / "venv" / "bin" / "python"]
    run(*pip, "install", "--no-compile", "--find-links", published / "wheels", ansible_core, *requirements, cwd=folder)
    return folder / "venv" / "bin"


@pytest.mark.parametrize("installer", ["galaxy", "pip"])
def test_an_installed_collection_recovers_a_store(published, host, inline, tmp_path, installer):
    """pip builds the wheel from git, and installs that. Galaxy's way from git is held against the tarball below."""
    source = f"git+file://{published}/source" if installer == "pip" else next(published.glob("*.tar.gz"))
    tools = environment_with(tmp_path, published, *[source] * (installer == "pip"))
    elsewhere = tmp_path / "any folder"
    elsewhere.mkdir()
    here = {"cwd": elsewhere, "ANSIBLE_HOME": str(tmp_path / "ansible"), "PWD": str(elsewhere)}
    if installer == "galaxy":
        run(tools / "ansible-galaxy", "collection", "install", source, **here)
    variables = host.variables(ansible_connection="local", statedb_settle_seconds=0.5)
    variables["ansible_python_interpreter"] = os.path.realpath(sys.executable)
    (elsewhere / "hosts.json").write_text(json.dumps({"hermes": {"hosts": {"one": variables}}}))
    host.damage_unseen()
    host.start()

    output = run(tools / "ansible-playbook", "-i", "hosts.json", "hermes_ops.statedb.recover", **here)

    assert "Recovered: " in output and not any(noise in output for noise in ("WARNING", "=> {")), output
    # Only the tasks for root, for hooks and for failures have a condition that does not hold here.
    skipped = re.findall(r"TASK \[\S+ : (\w+) \| .*\nskipping", output)
    assert skipped == ["discover", "keep_plan", "pre_stop", "post_start", "halt", "conclude"], output
    host.wait_for_commits()
    host.assert_no_commit_lost()
    assert column(host.store, "PRAGMA integrity_check") == ["ok"]
    assert judge.read_rows(inline.newest)["messages"].items() <= judge.read_rows(host.store)["messages"].items()
    assert {path.suffix for path in elsewhere.glob("statedb-reports/one/*")} == {".json", ".md", ".html"}
    assert f'"filename": "{tmp_path}/' in run(
        tools / "ansible-doc", "--json", "hermes_ops.statedb.statedb_probe", **here
    )
    if installer == "pip":
        probe = run(tools / "statedb", "probe", host.home, "--hermes-python", hermes_python(), **here)
        assert probe.startswith("healthy: ")


@pytest.mark.root
def test_the_first_two_commands_of_the_readme_protect_a_machine(published, tmp_path):
    commands = re.search(r"\n\n((?:    .*\n)+)", (REPO / "README.md").read_text())[1]
    assert len(commands.splitlines()) == 2
    # The host has no network, so pip finds what it needs in a folder.
    needs = tomllib.loads((REPO / "pyproject.toml").read_text())
    needs = [*needs["build-system"]["requires"], *needs["project"]["dependencies"]]
    platforms = [f"--platform=manylinux{each}_{os.uname().machine}" for each in ("2014", "_2_28", "_2_34")]
    wheels = ["--only-binary=:all:", "--python-version=3.11", *platforms, "--dest", tmp_path / "wheels"]
    run(*PIP, "download", *wheels, *needs, cwd=tmp_path)
    volumes = f"--volume={tmp_path}/wheels:/opt/wheels:ro", f"--volume={published}/source:/opt/source:ro"
    with SshHost(tmp_path, *volumes) as host:
        host.sh(
            "printf '[global]\\nno-index = true\\nfind-links = /opt/wheels\\ncompile = false\\n' >/etc/pip.conf;"
            "cp -a /opt/source /home/agent/clone; chown -R agent: /home/agent/clone"
        )
        host.sh(
            "export STATEDB_TEST_HERMES_PYTHON=/opt/hermes/bin/python; /opt/hermes/bin/python -m testbed.host_home "
            "--home ~/.hermes --original /tmp/original.db --damage none --messages 120",
            user="agent",
        )

        said = host.sh(f"cd ~/clone\n{commands}", user="agent")

        assert "/home/agent/.hermes is protected." in said and "started by cron" in said, said
        # The jobs need neither the clone nor the command, and nobody starts them but cron.
        host.sh(
            "rm -r ~/clone ~/statedb; mkdir -p ~/.hermes/memories; echo tea >~/.hermes/memories/USER.md", user="agent"
        )
        program = "/home/agent/.local/state/statedb/agent/statedb.pyz"
        restore = f"{program} restore /home/agent/.hermes --file memories/USER.md --at latest --output /tmp/USER.md"
        host.until(f"sleep 3; runuser -u agent -- {restore}", patience=300)
        assert host.sh("cat /tmp/USER.md") == "tea"
        assert "No problem is known." in host.sh(f"{program} status ~/.hermes", user="agent")

        def run_as_the_user(name, options):
            return host.sh(f"{program} {name} ~/.hermes {options}", user="agent")

        store = "/home/agent/.hermes/state.db"
        before = host.messages(store)
        assert "Archived: " in run_as_the_user("archive", "--after 2d")
        archived = host.sh("cat ~/.statedb/*/default/state-db-snapshots/archived/*/left.json", user="agent")
        first, *others = json.loads(archived)["conversations"]
        assert host.messages(store) < before and "(archive, " in run_as_the_user("drill", "")
        run_as_the_user("restore", " ".join(["--in-place", *(f"--session {each}" for each in (first, *others))]))
        assert host.messages(store) == before
        host.sh("rm ~/.hermes/state.db.malformed-backup-*", user="agent")  # an erasure leaves Hermes' own copies
        run_as_the_user("erase", f"--session {first} --confirm $(hostname)")
        assert host.messages(store) < before
        assert first not in host.sh("zcat /home/agent/.statedb/*/default/*/archived/*/*.gz | tr -cd '[:print:]'")


def test_galaxy_installs_the_same_files_from_git_as_from_the_tarball(published, tmp_path):
    installed = []
    for name, source in {"git": f"git+file://{published}/source", "tarball": next(published.glob("*.tar.gz"))}.items():
        run(TOOLS / "ansible-galaxy", "collection", "install", "--force", source, "-p", tmp_path / name, cwd=tmp_path)
        files = digests(tmp_path / name / "ansible_collections" / "hermes_ops" / "statedb")
        installed.append(
            {path: digest for path, digest in files.items() if path not in ("FILES.json", "MANIFEST.json")}
        )
    assert installed[0] == installed[1] and "playbooks/recover.yml" in installed[0]


def test_the_tarball_has_what_an_execution_environment_needs_and_nothing_of_development(published, tmp_path):
    (tarball,) = published.glob("*.tar.gz")
    run(
        TOOLS / "ansible-galaxy",
        "collection",
        "install",
        "--force",
        tarball,
        "-p",
        tmp_path / "collections",
        cwd=tmp_path,
    )
    installed = tmp_path / "collections" / "ansible_collections" / "hermes_ops" / "statedb"
    assert not {"tests", "testbed", "benchmarks", "molecule", "dev", ".collections"} & set(os.listdir(installed))

    needs = run(TOOLS / "ansible-builder", "introspect", tmp_path / "collections", cwd=tmp_path)
    assert "jinja2" in needs and "openssh-clients [platform:rpm]" in needs

    shutil.copy(tarball, tmp_path)
    shutil.copy(installed / "examples" / "execution-environment.yml", tmp_path)
    run(TOOLS / "ansible-builder", "create", cwd=tmp_path)
    (wanted,) = yaml.safe_load((tmp_path / "context" / "_build" / "requirements.yml").read_text())["collections"]
    assert (tmp_path / "context" / "_build" / wanted["name"]).read_bytes() == tarball.read_bytes()


def test_galaxy_accepts_the_collection_once_it_names_its_repository(published, tmp_path):
    source = shutil.copytree(published / "source", tmp_path / "source", symlinks=True)
    assert "repository" not in yaml.safe_load((source / "galaxy.yml").read_text())
    with open(source / "galaxy.yml", "a") as file:
        file.write("repository: https://example.org/hermes_ops/statedb\n")
    run(TOOLS / "ansible-galaxy", "collection", "build", "--output-path", tmp_path, cwd=source)

    # Its ansible-lint can only warn, and ./dev lint runs a later one.
    said = run(REPO / "dev", "importer", *tmp_path.glob("*.tar.gz"), cwd=REPO, GALAXY_IMPORTER_RUN_ANSIBLE_LINT="no")

    assert "Importer processing completed successfully" in said and "ERROR" not in said, said


def test_one_version_everywhere(published):
    version = yaml.safe_load((REPO / "galaxy.yml").read_text())["version"]
    assert list(published.glob(f"hermes_ops_statedb-{version}-*.whl"))
    assert run(TOOLS / "statedb", "--version", cwd=REPO) == f"statedb {version}\n"
    assert f"\n## {version}\n" in (REPO / "CHANGELOG.md").read_text()
