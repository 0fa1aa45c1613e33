"""Gives an operator's salvage request the store's older copies, and what is known of them."""

from __future__ import annotations

from ..catalog import candidates
from ..catalog.increments import replay
from ..salvage.request import Request


def inform(request: Request, *, find_copies: bool) -> None:
    with request.store.account.acting():
        request.found = candidates.of(request.store) if find_copies else []
        request.origins = candidates.origins(request.store, [*request.named, *request.found])
    request.make = replay.make
