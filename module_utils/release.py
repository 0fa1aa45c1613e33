"""The version of this release, for hosts, which lack the collection's metadata. A test compares the two."""

from __future__ import annotations

import re

VERSION = "0.3.0"


def is_older(other: str | None) -> bool:
    """True if `other` is older than this release. An install without a version predates the recording of versions."""
    return _numbers(other or "") < _numbers(VERSION)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]{1,9}", version)[:3]]
