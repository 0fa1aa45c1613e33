"""The real Hermes 0.18.2. It needs the same packages as 0.19.0, so its own wheel is all that is downloaded."""

from __future__ import annotations

import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

from testbed.hermes import REPO

RELEASE = "0.18.2"
_WHEELS, _HERMES = REPO / ".cache/wheels", REPO / ".cache/hermes"


def make(folder: Path) -> Path:
    """Return its interpreter."""
    python = install_apart(folder)
    with zipfile.ZipFile(_wheel()) as wheel:
        wheel.extractall(next(folder.glob("lib/*/site-packages")))
    return python


def install_apart(folder: Path) -> Path:
    """Return the interpreter of 0.19.0, in an install that no other test's gateway runs from."""
    subprocess.run([_HERMES / "bin/python", "-m", "venv", "--without-pip", folder], check=True)
    (packages,), (shared,) = folder.glob("lib/*/site-packages"), _HERMES.glob("lib/*/site-packages")
    (packages / "shared.pth").write_text(f"{shared}\n")
    return folder / "bin" / "python"


def _wheel() -> Path:
    wheel = _WHEELS / f"hermes_agent-{RELEASE}-py3-none-any.whl"
    if not wheel.exists():
        _WHEELS.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_WHEELS.parent) as folder:
            pip = [_HERMES / "bin/python", "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
            subprocess.run([*pip, f"hermes-agent=={RELEASE}"], stdin=subprocess.DEVNULL, check=True)
            os.replace(Path(folder, wheel.name), wheel)
    return wheel
