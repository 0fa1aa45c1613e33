"""The jobs as one line in the Hermes user's crontab. Every other line stays byte for byte."""

from __future__ import annotations

import shlex
import shutil

from ...host import crontabs, processes
from ...host.crontabs import MARK, CrontabFailed
from ...next_step import Step, name_of, step
from ..config import Config
from .changes import HostChanges, NoScheduler, RolloutFailed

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


def read() -> list[str]:
    try:
        return crontabs.read()
    except CrontabFailed as error:
        raise NoScheduler(f"The crontab cannot be read: {error.said}.", _or_another("Allow this user cron")) from None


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
        try:
            crontabs.write([line for line in present if line not in ours] + wanted)
        except CrontabFailed as error:
            cause = f"crontab refused the new lines ({error.said}), and is as it was."
            raise RolloutFailed(f"{cause} Check it with crontab -e.") from None
