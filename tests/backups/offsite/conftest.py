import shutil

import pytest

from tests.support import quick_key
from tests.support.offsite import Offsite


@pytest.fixture
def empty_repository(built_once, tmp_path):
    """It lies where an Offsite for the home of `chats` looks."""

    def build(folder):
        offsite = Offsite(folder / "home")
        offsite.place.create()
        master_key = offsite.restic("cat", "masterkey").stdout
        quick_key.replace_the_key(offsite.folder / offsite.place.name, master_key, offsite.place.settings.password)

    return shutil.copytree(built_once("repository", build) / "repository", tmp_path / "repository")


@pytest.fixture
def offsite(chats, empty_repository):
    """The repository is a folder beside the home."""
    return Offsite(chats.parent)
