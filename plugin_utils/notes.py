"""Passes data between the processes of one run through files on the workstation, without creating Ansible variables."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible import constants


def leave(topic: str, key: str, note: object) -> None:
    """The note appears whole, since another host's task may be reading it."""
    path = _path(topic, key)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(note))
    draft.replace(path)


def read(topic: str, key: str) -> Any:
    """Returns None if there is no such note."""
    try:
        return json.loads(_path(topic, key).read_text())
    except FileNotFoundError:
        return None


def claim(topic: str, key: str, host: str) -> bool:
    """Returns False if another host has claimed this key first."""
    with suppress(FileExistsError):
        _path(topic, key).symlink_to(digest(host))
    return os.readlink(_path(topic, key)) == digest(host)


def digest(text: str) -> str:
    """Stands in a note for a text that may be a secret."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _path(topic: str, key: str) -> Path:
    """Notes are in the private folder that Ansible creates for each run, and removes at its end."""
    return Path(constants.DEFAULT_LOCAL_TMP, f"statedb-{topic}-{digest(key)}")
