"""The time of a salvage grows with the store's text, so these tests have shorter histories than the others."""

import pytest

from testbed.history import SHORT
from tests.support.stores import short_history


@pytest.fixture(scope="session")
def inline(built_once):
    return short_history(built_once, "inline")


@pytest.fixture(scope="session")
def external(built_once):
    return short_history(built_once, "external")


@pytest.fixture(scope="session", params=SHORT)
def either(request, built_once):
    return short_history(built_once, request.param)
