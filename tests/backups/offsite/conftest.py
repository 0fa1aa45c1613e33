import pytest

from tests.support.offsite import Offsite


@pytest.fixture
def empty_repository(tmp_path):
    """It lies where an Offsite for the home of `chats` looks."""
    return Offsite(tmp_path / "home").make_repository().folder


@pytest.fixture
def offsite(chats, empty_repository, in_process):
    """The repository is a folder beside the home."""
    return Offsite(chats.parent)
