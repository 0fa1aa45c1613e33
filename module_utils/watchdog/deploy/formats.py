"""The stored format of the file that says where a home's watchdogs are."""

from typing import TypedDict

FORMAT = 1


class Signpost(TypedDict):
    format: int
    watchdog_dir: str
