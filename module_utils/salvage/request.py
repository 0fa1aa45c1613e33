"""An operator's salvage request: resolves the paths as typed, and runs as the user who owns the store."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from ..catalog import archives, candidates, erasures
from ..errors import StatedbError
from ..hermes import discovery
from ..hermes.store import Store, Wanted
from ..host import files, records
from . import recover
from .formats import REPORT_FORMAT, Report
from .options import Options
from .report.report import SUFFIX


class SalvageRequest:
    def __init__(
        self, sources: Sequence[str], output: str | None, wanted: Wanted, *, find_copies: bool = False
    ) -> None:
        if not sources:
            raise StatedbError(
                "No source is named. Name the newest file first, then any older copies.", code="bad_usage"
            )
        first, member = archives.split(sources[0])
        self.store: Store = discovery.file_at(first, wanted)
        newest = self.store.path + (archives.MEMBER_MARK + member if member else "")
        self.named = [newest, *map(self._resolve, sources[1:])]
        self.output = self._absolute(output) if output else None
        with self.store.account.acting():
            self.found = candidates.of(self.store) if find_copies else []
            origins = candidates.origins(self.store, [*self.named, *self.found])
        database = "" if self.store.has_sessions else self.store.name
        self.options = Options(
            origins=origins, database=database, erased={} if database else erasures.times(self.store)
        )

    def inspect(self) -> Report:
        beside = self.output or self.store.path
        return self.store.runtime.call(recover.inspect, self.named, self.found, beside, self.options)

    def recover(self, *, allow_partial: bool) -> Report:
        output = self._output()
        discovery.require_fit_for_root(os.path.dirname(output), self.store.account)
        return self.store.runtime.call(recover.recover, self.named, self.found, output, allow_partial, self.options)

    def predict(self) -> Report:
        """Returns the report that `recover` would give, or raises the same refusal."""
        with self.store.account.acting():
            recover.require_free(self._output())
        return self.inspect()

    def already_done(self) -> Report | None:
        """Returns the report of an earlier identical run, if its sources and output have not changed since."""
        with self.store.account.acting(), suppress(records.BadRecord):
            output = self._output()
            report = records.read(output + SUFFIX, Report, REPORT_FORMAT)
            if report and report["output"] == output and report.get("inputs") == recover.stamps(self.named):
                return report if os.path.isfile(output) and files.sha256(output) == report.get("sha256") else None
        return None

    def _output(self) -> str:
        if not self.output:
            raise StatedbError(
                "No output is named. Name a new file for the recovered store, or ask to inspect only.", code="bad_usage"
            )
        return self.output

    def _absolute(self, path: str) -> str:
        return os.path.abspath(self.store.account.expand(path))

    def _resolve(self, source: str) -> str:
        path = self._absolute(source)
        return os.path.join(path, os.path.basename(self.store.path)) if os.path.isdir(path) else path
