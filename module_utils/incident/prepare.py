"""Steps 2 and 3: capture the store, and build and verify its successor while Hermes still runs."""

from __future__ import annotations

import os
from typing import Any

from ..errors import StatedbError
from ..hermes.store import Store
from ..host import holders, worker
from ..snapshots import candidates
from . import outcome, plan, sequence, successor
from .journal import END, PREPARED, WORK, Journal, lock
from .outcome import Result
from .settings import Settings, objection


def predict(store: Store, settings: Settings) -> Result:
    """Check mode: the verdict, the candidates and the expected loss. Nothing is left behind."""
    planned = plan.make(store, settings)
    if planned["action"] != "recover":
        return outcome.without_work(planned)
    report = store.runtime.call(successor.rehearse, path=store.path, **_sources(store, settings))
    return outcome.predicted(planned, report, objection(report, settings.accept_loss, settings.command))


def prepare(store: Store, settings: Settings) -> Result:
    resumed = None
    if any(journal.interrupted for journal in Journal.all(store)):
        with lock(store):
            resumed = sequence.resume(store, settings)
        if resumed and resumed["outcome"] not in (outcome.INTERRUPTED, outcome.RECOVERED):
            return resumed
    planned = plan.make(store, settings)
    if resumed and planned["action"] == "none" and resumed["outcome"] == outcome.RECOVERED:
        return resumed
    if planned["action"] == "recover":
        with lock(store):
            result = _prepare(store, settings, planned)
    else:
        result = outcome.without_work(planned)
    if resumed:
        result.update(changed=True, summary=[resumed["msg"], *result["summary"]])
    return result


def _prepare(store: Store, settings: Settings, planned: dict[str, Any]) -> Result:
    for earlier in Journal.all(store):
        if earlier.state != END:
            # It never reached its stop. Its capture stays, as one more older copy.
            earlier.discard(WORK)
            earlier.step(END, outcome=outcome.ABANDONED, message="A later run took over.")
    sources = _sources(store, settings)
    facts = {name: planned[name] for name in ("verdict", "findings", "takes_writes")}
    journal = Journal.begin(store, **facts, **sources, old_file=holders.identity(store.path))
    try:
        report = store.runtime.call(successor.build, path=store.path, folder=journal.folder, **sources)
        refusal = objection(report, settings.accept_loss, settings.command)
    except (StatedbError, OSError) as error:
        journal.discard()
        return outcome.refused(planned, str(worker.explain(error)))
    if refusal:
        journal.discard(WORK)
        journal.step(END, outcome=outcome.REFUSED, message=refusal)
        store.runtime.call(successor.drop_repeated_capture, folder=journal.folder, name=os.path.basename(store.path))
    else:
        journal.step(PREPARED, outcome=outcome.READY, message="The new store is built and verified.")
    return outcome.of(journal, changed=not refusal)


def _sources(store: Store, settings: Settings) -> dict[str, Any]:
    named = [store.account.expand(path) for path in settings.sources]
    for path in named:
        if not os.path.isabs(path):
            raise StatedbError(
                f"statedb_extra_sources holds {path!r}. Give full paths on the host, or ones that start with ~."
            )
    with store.account.acting():
        return {"named": named, "found": candidates.find(store.path, store.folder, store.account.home)}
