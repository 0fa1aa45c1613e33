import pytest

from tests.support.own_files import FilesHome


@pytest.fixture
def home(chats):
    return FilesHome(chats.parent)
