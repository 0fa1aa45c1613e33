"""The jobs as one line in the Hermes user's crontab. Every other line stays byte for byte."""

from __future__ import annotations

import os
import shlex
import shutil

from ...host import processes, programs
from ...next_step import Step, name_of, step
from ..config import Config
from .changes import HostChanges, NoScheduler, RolloutFailed

MARK = "# statedb:"

_DAEMONS = ("cron", "crond", "fcron")
_LONGEST_LINE = 990


def require(config: Config) -> None:
    if not shutil.which("crontab"):
        raise NoScheduler("This host has no crontab program.", _or_another("Install cron"))
    read()
    names = {process.name for process in processes.everything()}
    # Skip the daemon check if /proc hides other users' processes.
    if processes.describe(1) and names.isdisjoint(_DAEMONS):
        raise NoScheduler("No cron daemon runs on this host, so no job would.", _or_another("Start and enable it"))
    if len(_line(config)) > _LONGEST_LINE:
        raise NoScheduler(
            "The paths are too long for a line of cron.", _or_another(f"Shorten {name_of('watchdog_dir')}")
        )


def install(config: Config, changes: HostChanges) -> None:
    _replace(read(), [_line(config)], config, changes)


def remove(config: Config, changes: HostChanges) -> None:
    try:
        present = read()
    except NoScheduler:
        return  # where this user may not use cron, nothing was put there
    _replace(present, [], config, changes)


def read(user: str | None = None) -> list[str]:
    if not shutil.which("crontab"):
        return []
    listed = _crontab(*(("-u", user) if user else ()), "-l")
    said = listed.errors.strip()
    # Treating any other failure as an empty crontab would erase the crontab.
    if listed.status and "no crontab" not in said and "No such file" not in said:
        raise NoScheduler(f"The crontab cannot be read: {' '.join(said.split())}.", _or_another("Allow this user cron"))
    return listed.output.removesuffix("\n").split("\n") if listed.output else []


def schedule(config: Config) -> str:
    minutes = config.schedule.tick // 60
    return f"{'*' if minutes == 1 else f'*/{minutes}'} * * * *"


def _line(config: Config) -> str:
    # To cron, a bare % is a newline.
    command = shlex.join(config.argv("run", "--due")).replace("%", r"\%")
    return f"{schedule(config)} {command} {MARK}{config.name}"


def _or_another(remedy: str) -> Step:
    return step("{}, or set {scheduler} to systemd or hermes.", remedy)


def _replace(present: list[str], wanted: list[str], config: Config, changes: HostChanges) -> None:
    ours = [line for line in present if line.rstrip().endswith(f" {MARK}{config.name}")]
    # Show only our own lines, since the user's other lines may hold secrets.
    changes.show(f"the crontab of {config.user}", *("".join(f"{line}\n" for line in each) for each in (ours, wanted)))
    if ours != wanted and changes.wanted(f"{'put the jobs in' if wanted else 'take the jobs out of'} the crontab"):
        lines = [line for line in present if line not in ours] + wanted
        written = _crontab("-", text="".join(f"{line}\n" for line in lines))
        if written.status:
            said = " ".join(written.errors.split())
            raise RolloutFailed(f"crontab refused the new lines ({said}), and is as it was. Check it with crontab -e.")


def _crontab(*arguments: str, text: str = "") -> programs.Done:
    return programs.run(["crontab", *arguments], 60, os.fsencode(text), env={**os.environ, "LC_ALL": "C"})
