"""Adds the cause to an alert about damage. It is imported only once there is some."""

from __future__ import annotations

from contextlib import suppress

from ..catalog import verdicts
from ..diagnosis import telling
from ..findings import Finding
from ..hermes.store import Store
from ..host import disk
from ..process import deadline
from ..recovery import causes
from .config import Config
from .formats import Problem
from .problems import Sign

_OPENING = "Cause:"
_PATIENCE = 10


def with_cause(sign: Sign, found: list[Finding], store: Store, config: Config, known: Problem | None) -> Sign:
    """The pages are read only once for each problem."""
    if store.is_files or not verdicts.damage_in(found):
        return sign
    verdicts.note(store, found)
    same = (each for each in (known["signs"].values() if known else ()) if each.get("faults") == sign.faults)
    line = next((text for each in same for text in each["evidence"] if text.startswith(_OPENING)), None)
    return sign._replace(evidence=[sign.evidence[0], line or _line(found, store, config), *sign.evidence[1:]])


def _line(found: list[Finding], store: Store, config: Config) -> str:
    """An alert does not wait long for its cause. It then names the command that finds it."""
    with suppress(Exception, deadline.Overdue), deadline.within(_PATIENCE):
        if disk.database_size(store.path) <= config.checks.quick_above and (cause := causes.of_store(store, found)):
            return telling.one_line(cause)
    return f"{_OPENING} to find it, run {config.on_host(*config.argv('why', store.named_path)).command}"
