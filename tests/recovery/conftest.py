import pytest


@pytest.fixture(scope="session")
def inline(history_of):
    """A recovery's time grows with the store, and these tests are about its sequence."""
    return history_of("inline-150", messages=150)
