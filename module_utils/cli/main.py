"""The statedb command."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from .. import next_step, quantities, release
from ..errors import StatedbError, explain
from ..findings import UNKNOWN, finding
from ..health import probe
from ..hermes.store import Wanted
from ..recovery.operations.request import MERGE, RECOVER, RESET, RESTORE, ROLLBACK
from ..salvage.report import report as reports
from ..salvage.report import summary
from ..salvage.request import SalvageRequest
from ..watchdog.config import JOBS
from . import copies, invocation, jobs, probing, terminal
from .invocation import absolute
from .terminal import ERROR, INCOMPLETE, UNVERIFIED, Answer

_ZIPAPP = "~/.local/state/statedb/$USER/statedb.pyz"
_EXAMPLES = {
    "protect": "statedb protect ~/.hermes --alert ntfy=https://ntfy.sh/my-topic --heal lossless",
    "find": "statedb find ~/.hermes garden ladder",
    "probe": "statedb probe ~/.hermes --all-profiles",
    "why": "statedb why ~/.hermes",
    "fd-check": "statedb fd-check ~/.hermes/state.db",
    "snapshot": "statedb snapshot ~/.hermes --dest ~/snapshots",
    "increment": "statedb increment ~/.hermes",
    "catalog": "statedb catalog ~/.hermes",
    "restore": "statedb restore ~/.hermes --at '2026-03-01 14:05' --output ~/then.db",
    "drill": "statedb drill ~/.hermes --dest ~/snapshots",
    "recover": "statedb recover --source ~/.hermes/state.db --find-copies --output ~/new.db",
    "heal": "statedb heal ~/.hermes --check",
    "rollback": "statedb rollback ~/.hermes --check",
    "reset": "statedb reset ~/.hermes --confirm myhost",
    "archive": "statedb archive ~/.hermes --after 90d --check",
    "erase": "statedb erase ~/.hermes --session 20260301_140512_9f2c1a --check",
    "upgrade": "statedb upgrade ~/.hermes --command 'hermes update' --check",
    "run": f"{_ZIPAPP} run health",
    "status": "statedb status ~/.hermes",
    "test-alert": f"{_ZIPAPP} test-alert",
}


def main(argv: Sequence[str] | None = None, config: str | None = None) -> int:
    """`config` is the path of the config.json beside the zipapp."""
    argv = sys.argv[1:] if argv is None else argv
    arguments, unknown = _parser(config, argv[0] if argv else "").parse_known_args(argv)
    if arguments.command == "find":  # argparse takes no more words once it has met an option
        at = unknown.index("--") if "--" in unknown else len(unknown)
        arguments.words += [each for each in unknown[:at] if not each.startswith("-")] + unknown[at + 1 :]
        unknown = [each for each in unknown[:at] if each.startswith("-")]
    if unknown and arguments.command == "protect":  # a value may be a secret
        unknown = [
            each.partition("=")[0] if each.startswith("--") else "a value without its option" for each in unknown
        ]
    if unknown:
        _Parser(prog=f"statedb {arguments.command}").error(f"unrecognized arguments: {' '.join(unknown)}")
    with next_step.worded_by(invocation.wording(arguments)):
        return _run(arguments)


def _run(arguments: argparse.Namespace) -> int:
    try:
        with terminal.progress_line():
            status, result, lines = arguments.run(arguments)
    except (StatedbError, OSError) as error:
        failure = explain(error)
        message = str(failure)
        terminal.show([f"statedb: {message}"], sys.stderr)
        if arguments.json:
            verdict = {"verdict": UNKNOWN, "findings": [finding(UNKNOWN, "error", message, code=failure.code)]}
            answer = {"error": message, "code": failure.code, "next_steps": next_step.worded(failure.steps)}
            print(json.dumps({**answer, **(verdict if arguments.run in (probing.check, probing.fd_check) else {})}))
        return ERROR
    except KeyboardInterrupt:
        terminal.show(["statedb: interrupted; no source was changed."], sys.stderr)
        return 130
    terminal.show(json.dumps(result, indent=2).splitlines() if arguments.json else lines, sys.stdout)
    return int(status)


def _recover(arguments: argparse.Namespace) -> Answer:
    from . import why

    wanted = Wanted(python=arguments.hermes_python, dest=arguments.dest)
    request = SalvageRequest(arguments.source, arguments.output, wanted, find_copies=arguments.find_copies)
    why.explain(request)
    if arguments.inspect_only:
        report = request.inspect()
        lines = ["Inspected only; a real run would give this.", *summary.compare(report), *summary.describe(report)]
        return 0, report, lines + report.get("why", [])
    report = request.recover(allow_partial=arguments.allow_partial)
    status = 0 if report["output"] else INCOMPLETE if report["verified"] else UNVERIFIED
    headline = summary.headline(report, "--allow-partial")
    result = {**report, "code": reports.refusal_code(report) if status else None}
    lines = [headline, *summary.describe(report), *report.get("why", ()), f"Report: {request.output}{reports.SUFFIX}"]
    return status, result, lines


def _restore(arguments: argparse.Namespace) -> Answer:
    if not arguments.in_place:
        return copies.restore(arguments)
    if arguments.at is None:
        arguments.at = "latest"
    return _in_place(MERGE if arguments.merge else RESTORE, arguments)


def _in_place(operation: str, arguments: argparse.Namespace) -> Answer:
    from . import healing  # too slow to import for the jobs, which start every minute

    return healing.operate(operation, arguments)


def _archive(arguments: argparse.Namespace) -> Answer:
    if not quantities.age(arguments.archive_after, "--after"):
        raise StatedbError("--after needs an age, such as 90d.", code="bad_usage")
    return _in_place("compact", arguments)


def _erase(arguments: argparse.Namespace) -> Answer:
    from . import erasing

    return erasing.erase(arguments)


def _upgrade(arguments: argparse.Namespace) -> Answer:
    from . import upgrading

    return upgrading.upgrade(arguments)


def _find(arguments: argparse.Namespace) -> Answer:
    from . import finding

    return finding.find(arguments)


def _why(arguments: argparse.Namespace) -> Answer:
    from . import why

    return why.why(arguments)


def _status(arguments: argparse.Namespace) -> Answer:
    if arguments.path is None:
        del arguments.path
        return jobs.status(arguments)
    from . import status

    return status.status(arguments)


def _protect(arguments: argparse.Namespace) -> Answer:
    from . import protect

    return protect.protect(arguments)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # What the playbook calls recover is the command's heal.
        hint = " To repair a store in place, run `statedb heal PATH`." if self.prog == "statedb recover" else ""
        self.exit(ERROR, f"{self.prog}: {message}. See {self.prog} --help.{hint}\n")


def _parser(config: str | None, wanted: str = "protect") -> argparse.ArgumentParser:
    """`wanted` is the command that was typed. The options of protect need imports that are too slow for the jobs."""
    parser = _Parser(prog="statedb", description="Check, snapshot and recover the session store of Hermes Agent.")
    parser.add_argument("--version", action="version", version=f"statedb {release.VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], Answer], purpose: str, *, path: bool = True
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=f"example:\n  {_EXAMPLES[name]}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        added.set_defaults(command=name, run=run, config=config)
        if path:
            added.add_argument("path", metavar="PATH", help="the database, or the Hermes home that holds it")
        added.add_argument("--hermes-python", metavar="PATH", help="Hermes' interpreter (default: discover it)")
        added.add_argument("--json", action="store_true", help="print the result as JSON")
        return added

    protecting = command(
        "protect", _protect, "schedule checks, backups and alerts for a home, and take the first backup"
    )
    if wanted == "protect":
        from . import protect

        protect.add_options(protecting)
    add = command("probe", probing.check, "give a verdict on a store, with its evidence").add_argument
    add(
        "--depth",
        choices=probe.DEPTHS,
        default=probe.FULL,
        help="quick reads a few pages; full (default) checks a copy",
    )
    add("--quick", dest="depth", action="store_const", const=probe.QUICK, help="the same as --depth quick")
    add("--all-profiles", action="store_true", help="probe the store of every profile of this Hermes home")
    why = command("why", _why, "explain a store's damage, or else its last incident")
    command("fd-check", probing.fd_check, "list the processes that hold a store or its sidecars")
    snapshot = command("snapshot", copies.snapshot, "take a consistent, checked snapshot")
    add = snapshot.add_argument
    add("--dest", metavar="DIR", help="where it goes (default: in .statedb beside the home)")
    add("--lean", action="store_true", help="leave out the search indexes")
    add = snapshot.add_mutually_exclusive_group().add_argument
    add("--label", metavar="NAME", help="always take one, and keep it under this name until it is unpinned")
    add("--accept", action="store_true", help="what the store has lost since its backups was meant: stop reporting it")
    add("--unpin", metavar="NAME", help="take none, but leave the snapshots with this label to rotation")
    increment = command("increment", copies.increment, "save the rows and the files that have changed")
    catalog = command("catalog", copies.catalog, "list every copy of a store, or the versions of a file")
    catalog.add_argument("--file", metavar="PATH", action="append", help="a file, folder or database within the home")
    find = command("find", _find, "search the conversations in the store and in every backup")
    add = find.add_argument
    add("words", nargs="*", metavar="WORD", help="all must be in one conversation; put -- before one with a dash")
    add("--deleted", action="store_true", help="only conversations that a backup has and the store does not")
    add("--all-profiles", action="store_true", help="search every profile of this Hermes home")
    add("--limit", metavar="N", type=int, help="show only so many conversations")
    add(
        "--work-dir", metavar="DIR", type=absolute, help="a folder for unpacked copies, if the store's disk is too full"
    )
    restore = command("restore", _restore, "bring back the store or a file as it was, under a new name or in place")
    add = restore.add_mutually_exclusive_group(required=True).add_argument
    add("--output", metavar="FILE", help="the new store, file or folder; it must not exist")
    add("--in-place", action="store_true", help="replace what is there now; for a database, Hermes is restarted")
    add = restore.add_argument
    add("--at", metavar="TIME", help="a time in UTC, latest (the default in place), a label or a snapshot's name")
    add("--merge", action="store_true", help="in place, keep the store's rows and add those that only the copy has")
    add("--session", metavar="ID", action="append", help="only this conversation; repeat for more")
    drill = command("drill", copies.drill, "restore the newest copies into scratch space, and try Hermes on them")
    recover = command("recover", _recover, "salvage and merge sources into a new file", path=False)
    add = recover.add_argument
    add(
        "--source",
        action="append",
        required=True,
        metavar="FILE",
        help="the newest file first; repeat for older copies",
    )
    add("--output", metavar="FILE", help="the new store; it must not exist")
    add("--allow-partial", action="store_true", help="write the output even if rows are lost")
    add("--inspect-only", action="store_true", help="compare the sources and predict the result; write nothing")
    add("--find-copies", action="store_true", help="also fill holes from the older copies in the first source's home")
    heal = command("heal", partial(_in_place, RECOVER), "repair a store in place, and restart Hermes on it")
    add = heal.add_argument
    add("--extra-source", metavar="FILE", action="append", type=absolute, help="an older copy; repeat for more")
    add("--import-unsaved", action="store_true", help="also bring in the turns that Hermes set aside")
    add("--all-profiles", action="store_true", help="heal the store of every profile of this Hermes home")
    rollback = command("rollback", partial(_in_place, ROLLBACK), "put the old store back, with what was written since")
    reset = command("reset", partial(_in_place, RESET), "set the store aside, and restart Hermes on an empty one")
    archive = command("archive", _archive, "move old conversations into an archive, and compact the store")
    add = archive.add_argument
    add(
        "--after",
        "--archive-after",
        dest="archive_after",
        metavar="AGE",
        default="90d",
        help="how long ago they ended (default: 90d)",
    )
    add("--all-profiles", action="store_true", help="archive in every profile of this Hermes home")
    erase = command("erase", _erase, "erase conversations for good, from the store and from every backup")
    add = erase.add_argument
    add("--session", metavar="ID", action="append", required=True, help="a conversation; repeat for more")
    add("--confirm", metavar="HOST", action="append", help="this host's name, since an erasure cannot be undone")
    add("--erase-unknown", action="store_true", help="go ahead with an id that neither the store nor a backup has")
    upgrade = command("upgrade", _upgrade, "upgrade Hermes with your own command, and go back if that fails")
    add = upgrade.add_argument
    add("--command", dest="upgrade_command", metavar="COMMAND", help="a shell command that installs the new Hermes")
    add("--downgrade-command", metavar="COMMAND", help="and one that installs the present release again")
    add("--timeout", dest="upgrade_timeout", metavar="DURATION", help="how long each may take (default: 30m)")
    add("--go-back", action="store_true", help="take the last upgrade back, and keep what was written since")
    add("--upgrade-again", action="store_true", help="run the command even if it has just upgraded this home")
    add("--settle-seconds", metavar="N", type=float, help="how long Hermes must run to count as well (default: 10)")
    add("--start-timeout", metavar="N", type=float, help="how many seconds it may take to start (default: 120)")
    for add in (upgrade.add_argument, archive.add_argument, erase.add_argument):
        add("--before-stop", metavar="COMMAND", help="a shell command to run first; if it fails, nothing is stopped")
        add("--after-start", metavar="COMMAND", help="and one to run at the end, with the result in $STATEDB_OUTCOME")
    for add in (heal.add_argument, restore.add_argument, rollback.add_argument):
        add("--accept-loss", metavar="N", help="go ahead if at most so many messages, or rows, are lost; true for any")
        add("--file", metavar="PATH", action="append", help="only this file, folder or database; repeat for more")
    for add in (restore.add_argument, reset.add_argument):
        add("--confirm", metavar="HOST", action="append", help="this host's name, which a merge and a reset need")
    replacing = (upgrade, archive, erase, heal, restore, rollback, reset)
    for add in (each.add_argument for each in replacing):
        add("--check", action="store_true", help="only say what would be done, and what would be lost")
        add("--work-dir", metavar="DIR", type=absolute, help="a folder for the copies, if the store's disk is too full")
        add("--service", metavar="UNIT", action="append", help="a further systemd unit to stop and start")
        add("--stop-command", metavar="COMMAND", help="without systemd, a shell command that stops Hermes")
        add("--start-command", metavar="COMMAND", help="and one that starts it")
        add("--end-foreign-holders", action="store_true", help="end the Hermes user's other processes on the store")
    reading = (why, increment, catalog, find, drill, recover)
    for add in (each.add_argument for each in (*reading, *replacing)):
        add("--dest", metavar="DIR", help="where the snapshots are (default: in .statedb beside the home)")
    run = command("run", jobs.run, "run the jobs that a rollout has configured", path=False)
    run.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)} (default: all)")
    run.add_argument("--due", action="store_true", help="only what is due, and in silence, as for a scheduler")
    status = command("status", _status, "show each database, its newest backups and the open problems", path=False)
    add = status.add_argument
    add("path", nargs="?", metavar="PATH", help="a Hermes home (default: only what the jobs know)")
    add("--depth", choices=probe.DEPTHS, help="how far to check each database (default: in full, unless it is large)")
    add("--watchdog-dir", metavar="DIR", help="where the jobs were installed, if that is not found")
    add("--dest", metavar="DIR", help="where the snapshots are (default: in .statedb beside the home)")
    test = command("test-alert", jobs.test_alert, "send a test to every alert channel", path=False)
    for each in (run, status, test):
        each.add_argument("--config", metavar="FILE", default=config, help="default: config.json beside the zipapp")
    return parser
