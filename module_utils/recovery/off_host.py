"""Lets a recovery draw on the copies off the host, but only if the host's own files would lose messages."""

from __future__ import annotations

from collections.abc import Callable

from ..catalog import choice
from ..catalog.sources import Origin
from ..errors import StatedbError, explain
from ..hermes.store import Store
from ..hermes.tables import MESSAGES
from .build import NewStore
from .operations.request import Request


def build(store: Store, request: Request, folder: str, attempt: Callable[[], NewStore]) -> NewStore:
    """`attempt` builds from the request as it then stands. A copy is fetched into `folder`."""
    if not (request.kind.repairs and store.offsite):
        return attempt()
    try:
        built = attempt()
    except StatedbError as error:
        if error.code != "no_copy":
            raise
        is_added, doubt = _add_a_copy(store, request, folder)
        if not is_added:
            cause = f"{error.cause} {doubt or 'There is no copy off the host either.'}"
            raise StatedbError(cause, *error.steps, code=error.code) from None
        return attempt()
    report = built["report"]
    if not report or (MESSAGES in report["tables"] and report["message_loss"]["at_most"] == 0):
        return built
    is_added, doubt = _add_a_copy(store, request, folder)
    if doubt:
        request.notes.append(doubt)
        report["notes"].append(doubt)
    return attempt() if is_added else built


def _add_a_copy(store: Store, request: Request, folder: str) -> tuple[bool, str | None]:
    try:
        remote = choice.later_off_the_host(store)
        path = remote.fetch(store, folder) if remote else None
    except (StatedbError, OSError) as error:
        return False, f"The copies off the host may have more, but could not be used. {explain(error)}"
    if remote and path:
        request.found.insert(0, path)
        request.labels[path] = str(remote)
        request.origins[path] = Origin(highest_id=0, has_search=False, is_spare=False)
        request.notes.append(f"It drew on {remote} ({remote.reason}).")
    return bool(path), None
