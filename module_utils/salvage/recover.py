"""Salvages source files into a new file. It never installs the result and never overwrites a file."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing

from ..catalog import archives
from ..errors import StatedbError
from ..host import capture, disk, files
from ..sqlitefile.header import FileHeader
from ..sqlitefile.pages import SIDECARS
from ..writer.blueprint import Blueprint
from ..writer.builder import Builder, compact
from ..writer.verify import verify
from .formats import QUARANTINED, Report
from .merge import erased_rows
from .merge.branch import with_branches, with_sessions
from .merge.sound_tables import SoundTables
from .merge.store import StoreMerge
from .merge.table_output import Quarantine
from .options import Options
from .report.report import QUARANTINE_SUFFIX, SUFFIX, compile_report
from .sources.source_set import SourceSet

BUILT, TRIED = "new.db", "tried.db"


def build(
    named: Sequence[str],
    found: Sequence[str],
    folder: str,
    *,
    labels: dict[str, str] | None = None,
    options: Options | None = None,
    predict: bool = False,
) -> Report:
    """Write the new store, the copy of it that was verified, and any quarantine into `folder`.

    `predict` runs the same merge without the final indexes and verification, so its result matches a real run.
    """
    path = os.path.join(folder, BUILT)
    with ExitStack() as stack:
        options, scratch = options or Options(), stack.enter_context(disk.scratch(folder))
        sources = stack.enter_context(closing(SourceSet(named, found, scratch, labels or {}, options)))
        base = sources.base
        disk.require(folder, (1 if predict else 2) * base.pages.count * base.pages.page_size, "the new store")
        sound = stack.enter_context(closing(SoundTables(base, scratch)))
        if not sources.authority_lost:
            sound.find(begin_search=not (predict or options.mixed))
        sources.look_at_base()
        schema, notes = with_branches(sources)
        blueprint = Blueprint.of(with_sessions(schema, sources.schemas()), sources.schemas)
        blueprint.notes += notes
        if base.pages.header.reserved:
            blueprint.notes.append(
                f"The source keeps {base.pages.header.reserved} bytes of each page for an extension, such as one for "
                "checksums. The result keeps none, since only that extension could fill them."
            )
        quarantine = stack.enter_context(closing(Quarantine(os.path.join(folder, QUARANTINED))))
        with closing(Builder(path, blueprint, _header(sources))) as builder:
            merged = StoreMerge(builder, sources, quarantine)
            merged.run(sound)
            had_erased = erased_rows.from_store(builder, merged.accounts, options, base.label)
            if predict:
                sources.compare_all()
            else:
                builder.finish(merged.sequences, None if had_erased else sound.search_begun(merged.outputs))
        sound.close()
        if options.erased:
            quarantine.close()
            erased_rows.from_quarantine(quarantine.path, options.erased)
        # Deleted rows leave their bytes in the pages.
        if (options.compact or had_erased) and not predict:
            compact(path, blueprint)
        sources.require_unchanged()
        counts = {name: account.rows for name, account in merged.accounts.items()}
        tried = os.path.join(folder, TRIED)
        verification = None if predict else verify(path, blueprint, counts, tried, merged.inherited)
        return compile_report(sources, merged, verification, blueprint.notes)


def inspect(named: list[str], found: list[str], beside: str, options: Options | None = None) -> Report:
    """Predict a recovery's report. Scratch files go next to the path `beside`, and are removed."""
    with disk.scratch(disk.work_folder(beside)) as scratch:
        return build(named, found, scratch, options=options, predict=True)


def recover(
    named: list[str],
    found: list[str],
    output: str,
    allow_partial: bool,
    options: Options | None = None,
    *,
    only_first: bool = False,
) -> Report:
    """Always write the report. Write the output only if it is verified, and complete or `allow_partial` is set. With
    `only_first`, no other source may stand in for the first."""
    require_free(output)
    inputs = stamps(named)
    with disk.scratch(os.path.dirname(output)) as scratch:
        report = build(named, found, scratch, options=options)
        if only_first and report["sources"][0]["problem"]:
            raise StatedbError(f"{report['sources'][0]['problem']} Choose another copy.", code="unusable_copy")
        if report["verified"] and (report["complete"] or allow_partial):
            if files.exists(os.path.join(scratch, QUARANTINED)):
                report["quarantine"] = output + QUARANTINE_SUFFIX
                files.publish(os.path.join(scratch, QUARANTINED), output + QUARANTINE_SUFFIX)
            files.publish(os.path.join(scratch, BUILT), output)
            report.update({"output": output, "sha256": files.sha256(output), "inputs": inputs})
    files.write_json(output + SUFFIX, report)
    return report


def stamps(named: Sequence[str]) -> dict[str, list[int]]:
    """Returns the sources' fingerprints, to tell later whether they have changed."""
    return {path: stamp for name in named for path, stamp in capture.fingerprints(archives.split(name)[0]).items()}


def require_free(output: str) -> None:
    folder = os.path.dirname(output)
    if not os.path.isdir(folder):
        raise StatedbError(f"The folder {folder} does not exist. Create it, or choose another output.", code="bad_path")
    # SQLite would apply a leftover sidecar file of that name to the new store.
    names = (output + suffix for suffix in ("", *SIDECARS, QUARANTINE_SUFFIX))
    taken = [name for name in names if files.exists(name, follow=False)]
    # Only the report of a run that wrote no output may be replaced.
    if files.exists(output + SUFFIX, follow=False) and files.read_json(output + SUFFIX).get("output", True):
        taken.append(output + SUFFIX)
    if taken:
        raise StatedbError(
            f"{taken[0]} exists already, and is never overwritten. Choose another output.", code="output_exists"
        )


def _header(sources: SourceSet) -> FileHeader:
    """Returns the header for the new store. If the source's header is gone, it comes from an older copy."""
    base = sources.base
    own = base.pages.header
    if not own.guessed:
        return own
    for source, _ in sources.older():
        lent = source.pages.header
        if not lent.guessed:
            return dataclasses.replace(lent, page_size=own.page_size, encoding=own.encoding)
    return dataclasses.replace(own, wal_mode=base.is_store or bool(base.pages.log.committed.offsets))
