"""Names the lost host."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..errors import StatedbError
from ..next_step import name_of


class LostHost(NamedTuple):
    """The operator writes it as [USER@]HOST[:HOME]."""

    user: str | None
    host: str
    home: str | None

    @classmethod
    def parse(cls, text: str | None, own_host: str) -> LostHost:
        match = re.fullmatch(r"(?:([^@/]+)@)?([^@/]+?)(?::([/~].*))?", (text or "").strip() or own_host)
        if not match:
            raise StatedbError(
                f"{name_of('rebuild_from')} is {text!r}. Give the lost host's inventory name, or USER@HOST:HOME.",
                code="bad_setting",
            )
        return cls(match[1], match[2], match[3] and match[3].rstrip("/"))
