"""The input (`Given`) and the output (`RoleReport`) of every function that reports a role's results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypedDict

from ...module_utils.findings import UNKNOWN
from ...module_utils.host.accounts import BECOME_ROOT
from ...module_utils.next_step import words
from ..answers import CheckedVariables, DiscoveredHome, DiscoveryAnswer, FoundStore, LoopItem

NO_STORE = "Hermes has not made a store here yet."


class _OfEveryRole(TypedDict):
    path: str | None
    profile: str | None
    user: str | None
    verdict: str
    changed: bool
    problem: str | None


class StoreResult(_OfEveryRole, total=False):
    """One entry of statedb_results."""

    database: str | None
    files: list[str]
    outcome: str
    code: str | None
    incident: str | None
    verdict_after: str | None
    snapshot: str | None
    copies: list[object] | None
    conversations: list[object] | None
    pin: str | None
    release_before: str | None
    release_after: str | None


class StoreToWorkOn(TypedDict):
    path: str
    named_path: str
    has_sessions: bool
    is_database: bool
    files: list[str]
    is_first: bool  # of its profile, and so the one that extra sources are for
    run: str
    user: str
    hermes_python: str | None
    damage: object
    shown: str


class HomeToWorkOn(TypedDict):
    named_path: str
    user: str


class ForLaterTasks(TypedDict, total=False):
    work: list[StoreToWorkOn] | list[HomeToWorkOn]
    refusal: str | None
    diff: list[object]
    warnings: list[str]
    has_stopped: bool  # or has come to the hook before the stop


@dataclass
class RoleReport:
    stores: list[StoreResult]
    lines: list[str] = field(default_factory=list)
    failure: str | None = None  # why the role must fail the host
    more: ForLaterTasks = field(default_factory=ForLaterTasks)


@dataclass(frozen=True)
class Discovered:
    stores: list[FoundStore]
    homes: list[DiscoveredHome]
    not_checked: list[str]
    problem: str | None = None  # why the host has no store to work on
    error: str | None = None  # why discovery itself failed
    code: str | None = None
    is_unreachable: bool = False
    others: list[FoundStore] = field(default_factory=list)  # the other databases, and Hermes' own files

    @property
    def unseen(self) -> list[str]:
        return [reason for reason in (self.error, self.problem, *self.not_checked) if reason]

    def entries_for_unseen(self) -> list[StoreResult]:
        """Returns an entry for each thing that could not be checked. Without them, the results would look healthy."""
        return [entry({}, reason) for reason in self.unseen]


class ReportOptions(TypedDict):
    checked: CheckedVariables
    results: dict[str, Any]  # by the names that the role gives them


@dataclass
class Given:
    """The options of statedb_report, and the host that they are about."""

    host: str
    check_mode: bool
    options: ReportOptions

    @property
    def checked(self) -> CheckedVariables:
        return self.options["checked"]

    def result(self, name: str) -> Any:
        """Returns a task's registered result, or {} if the task did not run."""
        result = self.options["results"].get(name) or {}
        return {} if result.get("skipped") else result

    def items(self, name: str) -> Iterator[tuple[LoopItem, Any]]:
        """Yields each loop item that was not skipped, with its result."""
        for result in self.result(name).get("results", ()):
            if not result.get("skipped"):
                yield result[result["ansible_loop_var"]], result

    def found(self) -> Discovered:
        """Returns discovery's result, from the retry as root if there was one."""
        as_root: DiscoveryAnswer = self.result("as_root")
        # If sudo failed, keep what the login user found.
        has_sudo_failed = "module_stderr" in as_root
        found: DiscoveryAnswer = as_root if as_root and not has_sudo_failed else self.result("as_login")
        if "stores" not in found:
            error = self.checked.get("msg") or found.get("msg") or "The host gave no answer."
            is_unreachable = bool(found.get("unreachable") or found.get("connection_lost"))
            return Discovered([], [], [], error=error, code=found.get("code"), is_unreachable=is_unreachable)
        problem, not_checked = found["problem"], found["not_checked"]
        if has_sudo_failed:
            said = " ".join(str(as_root["module_stderr"] or as_root.get("module_stdout", "")).split())[-200:]
            failure = f"Becoming root failed ({said})."
            problem = problem and f"{failure} {words([BECOME_ROOT])} {problem}"
            not_checked = [f"{failure} {each}" for each in not_checked]
        return Discovered(
            found["stores"],
            found["homes"],
            not_checked,
            problem,
            code=found.get("code"),
            others=found.get("others", []),
        )


def entry(store: FoundStore, problem: str | None = None, *, changed: bool = False) -> StoreResult:
    return StoreResult(
        path=store.get("path"),
        profile=store.get("profile"),
        user=store.get("user"),
        verdict=store.get("verdict", UNKNOWN),
        changed=changed,
        problem=problem,
    )


def sentences(reasons: Iterable[str]) -> str | None:
    return " ".join(dict.fromkeys(reasons)) or None
