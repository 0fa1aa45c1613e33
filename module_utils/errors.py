"""The errors an operator reads. Each message names the cause and the next step."""

from __future__ import annotations


class StatedbError(Exception):
    """Something stopped the work, and nothing was lost by it."""


class Busy(StatedbError):
    """Another process is in the way; trying again later may work."""


class NoSpace(StatedbError):
    """A filesystem cannot hold what the work needs."""


class Unreadable(StatedbError):
    """A file holds nothing that can be read as a database."""
