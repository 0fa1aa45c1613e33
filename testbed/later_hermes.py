"""A stand-in for a Hermes that has `sessions optimize-storage`: 0.19.0, with that one command added.

Installed as the module `hermes_cli.main` by `make`. What it does to the store is in external_layout.py.
"""

from __future__ import annotations

import subprocess
from pathlib import Path

from testbed.hermes import REPO, hermes_python

_MAIN = """
import os, sqlite3, sys
from pathlib import Path
from testbed import external_layout

store = Path(os.environ["HERMES_HOME"]) / "state.db"
if "--help" in sys.argv:
    print("usage: hermes sessions {{list,repair,optimize-storage}}")
elif sys.argv[1:4] == ["sessions", "optimize-storage", "--yes"]:
    external_layout.convert_search(store)
    db = sqlite3.connect(store)
    db.executescript({afterwards!r})
    db.close()
"""


def make(folder: Path, afterwards: str = "") -> Path:
    """Return its interpreter. The command runs the SQL `afterwards` too, and exits 0 whatever happens."""
    subprocess.run([hermes_python(), "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (real,) = hermes_python().parents[1].glob("lib/*/site-packages")
    (packages / "real.pth").write_text(f"{real}\n{REPO}\n")
    (packages / "hermes_cli").mkdir()
    (packages / "hermes_cli" / "__init__.py").write_text(f"__path__.append({str(real / 'hermes_cli')!r})\n")
    (packages / "hermes_cli" / "main.py").write_text(_MAIN.format(afterwards=afterwards))
    return folder / "bin" / "python"
