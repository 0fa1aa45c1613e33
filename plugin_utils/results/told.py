"""The input (`Given`) and the output (`Told`) of every function that reports a role's results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.findings import UNKNOWN
from ...module_utils.host.accounts import NEEDS_ROOT

Result = dict[str, Any]

NO_STORE = "Hermes has not made a store here yet."


@dataclass
class Given:
    """The options of statedb_report, and the host that they are about."""

    host: str
    check_mode: bool
    options: Mapping[str, Any]

    @property
    def checked(self) -> Result:
        return dict(self.options["checked"])

    def result(self, name: str) -> Result:
        """Returns a task's registered result, or {} if the task did not run."""
        result = self.options["results"].get(name) or {}
        return {} if result.get("skipped") else dict(result)

    def items(self, name: str) -> Iterator[tuple[Result, Result]]:
        """Yields each loop item that was not skipped, with its result."""
        for result in self.result(name).get("results", ()):
            if not result.get("skipped"):
                yield result[result["ansible_loop_var"]], result

    def found(self) -> Result:
        """Returns discovery's result, from the retry as root if there was one. On failure, `error` says why."""
        found, as_root = self.result("as_login"), self.result("as_root")
        if as_root and "module_stderr" not in as_root:
            found = as_root
        elif as_root:
            # If sudo failed, keep what the login user found.
            said = " ".join(str(as_root["module_stderr"] or as_root.get("module_stdout", "")).split())[-200:]
            failure = f"Becoming root failed ({said})."
            found["problem"] = found["problem"] and f"{failure} {NEEDS_ROOT} {found['problem']}"
            found["not_checked"] = [f"{failure} {each}" for each in found["not_checked"]]
        if "stores" in found:
            return {**found, "error": None}
        error = self.checked.get("msg") or found.get("msg") or "The host gave no answer."
        return {**found, "stores": [], "homes": [], "not_checked": [], "problem": None, "error": error}


@dataclass
class Told:
    stores: list[Result]  # statedb_results
    lines: list[str] = field(default_factory=list)
    failure: str | None = None  # why the role must fail the host
    more: Result = field(default_factory=dict)


def entry(store: Mapping[str, Any], problem: str | None = None, *, changed: bool = False, **more: Any) -> Result:
    """Returns one entry of statedb_results."""
    names = {name: store.get(name) for name in ("path", "profile", "user")}
    return {**names, "verdict": store.get("verdict", UNKNOWN), "changed": changed, "problem": problem, **more}


def unseen(found: Result) -> list[str]:
    return [reason for reason in (found["error"], found["problem"], *found["not_checked"]) if reason]


def entries_for_unseen(found: Result, **more: Any) -> list[Result]:
    """Returns an entry for each thing that could not be checked. Without them, the results would look healthy."""
    return [entry({}, reason, **more) for reason in unseen(found)]


def sentences(reasons: list[str]) -> str | None:
    return " ".join(dict.fromkeys(reasons)) or None
