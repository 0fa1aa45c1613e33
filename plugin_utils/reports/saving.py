"""Saves reports on the workstation. A report that cannot be saved never fails the operation that it describes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from ...module_utils.diagnosis import telling
from ...module_utils.host import files
from ..answers import IncidentAnswer
from . import incident as incidents
from . import rendering
from .fleet import FleetReport, page_facts


def fleet(report: FleetReport, folder: str) -> str:
    """Returns a line for the operator."""
    path = os.path.join(folder, "health")
    try:
        files.make_folder(folder)
        files.write_json(f"{path}.json", report)
        _write(f"{path}.html", rendering.render("fleet.html", page_facts(report)))
    except OSError as error:
        return f"The report could not be saved ({error}). Check statedb_report_dir."
    return f"Report: {path}.html, and .json"


def incident(result: IncidentAnswer, host: str, rollback: str, folder: str) -> str:
    """Returns a line for the operator."""
    data = {**result["report"], **_why(result)}
    return page(folder, result["incident"], data, lambda: incidents.page_facts(result, host, rollback))


def page(folder: str, name: str, data: Mapping[str, object], make_facts: Callable[[], incidents.IncidentPage]) -> str:
    """Saves the data as JSON, and the facts as Markdown and HTML. Returns a line for the operator."""
    path = _path(name, folder)
    try:
        files.make_folder(folder)
        files.write_json(f"{path}.json", data)
        facts = make_facts()
        for ending in ("md", "html"):
            _write(f"{path}.{ending}", rendering.render(f"incident.{ending}", facts))
    except OSError as error:
        return f"The report could not be saved here ({error}), and is on the host only. Check statedb_report_dir."
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        # The Hermes user can edit a journal.
        return f"The host's report is not as we write them, so it was saved only as {path}.json"
    return f"Report on this workstation: {path}.html, and .md and .json"


def _why(result: IncidentAnswer) -> dict[str, object]:
    cause = result.get("diagnosis")
    return {"cause": cause, "why": telling.lines(cause)} if cause else {}


def has_incident(result: IncidentAnswer, folder: str) -> bool:
    return os.path.exists(f"{_path(result['incident'], folder)}.json")


def _path(name: str, folder: str) -> str:
    return os.path.join(folder, os.path.basename(name))


def _write(path: str, text: str) -> None:
    files.write(path, text.encode(errors="replace"))
