"""Reads one store in the layout of an upload: its base, and a folder of increments for each hour."""

from __future__ import annotations

import os

from ...host import files
from ..increments import parts
from ..increments.parts import ChainFile
from .formats import BASE, StagedStore


def increments_in(folder: str) -> list[ChainFile]:
    """Returns the increments that follow one another from the first on."""
    found = (each for hour in files.names_in(folder) for each in parts.in_folder(os.path.join(folder, hour)))
    whole: list[ChainFile] = []
    for part in sorted(found, key=lambda each: (each.first, -each.last)):
        if part.first == (whole[-1].last if whole else 0) + 1:
            whole.append(part)
    return whole


def is_there(folder: str, staged: StagedStore) -> bool:
    whole = increments_in(folder)
    return files.exists(os.path.join(folder, BASE)) and (whole[-1].last if whole else 0) >= staged["last"]


def is_intact(folder: str, staged: StagedStore) -> bool:
    has_base = is_there(folder, staged) and files.sha256(os.path.join(folder, BASE)) == staged["sha256"]
    return has_base and not any(map(ChainFile.problem, increments_in(folder)))
