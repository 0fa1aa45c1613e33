"""Options for a salvage that does more than repair the first source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..catalog.archived.formats import ArchivedConversation
from ..catalog.past.formats import StoredMark
from ..catalog.sources import Origins
from .formats import Explanation

_NONE: Mapping[str, Any] = {}


class Options(NamedTuple):
    # The first source was started after a wipe, so also merge in the newest copy found from before the wipe.
    after_wipe: bool = False
    # After several wipes, merge the newest copy from before each, back to one that had reached this message id.
    reached: int = 0
    # A process still had the file from before the wipe open, and that file is among the sources.
    holds_the_past: bool = False
    # Add every row of the named sources that the first source lacks, even rows that it has deleted.
    merge: bool = False
    # The named sources that are this store as other processes saw it, through a deleted file. Each maps to a message id
    # up to which it is known to match the store.
    generations: Mapping[str, int] = _NONE
    # More such files, whose pages no longer fit together. The first source may be a copy of one: `mixed_base`.
    mixed: Sequence[str] = ()
    mixed_base: str | None = None
    # The first source is known to be sound. If it has no tables, it has not lost them, and the result has none either.
    is_sound: bool = False
    # Make the result as small as possible.
    compact: bool = False
    origins: Origins = _NONE
    # The only conversations to take from a source, by its name.
    only: Mapping[str, Sequence[str]] = _NONE
    # The conversations that are safe in an archive. No copy that was found brings them back.
    archived: Mapping[str, ArchivedConversation] = _NONE
    # Messages that the store is known to have had, also those that are pruned. They tell its copies from another's.
    remembered: Sequence[StoredMark] = ()
    # Its path within the profile, if the sources are known to be those of another database than the session store.
    database: str = ""
    # Its backups among the sources, the newest first. Nothing in such a database's rows is sure to give that order.
    backups: Sequence[str] = ()
    # The last of them that a wipe has not touched.
    last_good: str = ""
    # When each conversation was erased. They stay out, whichever source has them.
    erased: Mapping[str, float] = _NONE
    # Why the first source broke, for the report.
    explanation: Explanation | None = None
