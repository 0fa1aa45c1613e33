"""Find the Hermes that the tests run, and give it a home."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path
from typing import Any

TESTBED = Path(__file__).resolve().parent
REPO = TESTBED.parent


def hermes_python() -> Path:
    """Return the interpreter that has Hermes installed."""
    # Not resolved: a virtual environment's interpreter is a symlink out of it.
    python = Path(os.environ.get("STATEDB_TEST_HERMES_PYTHON") or REPO / ".cache/hermes/bin/python")
    if not python.exists():
        raise FileNotFoundError(
            f"No Hermes interpreter at {python}. Run ./dev setup, or set STATEDB_TEST_HERMES_PYTHON."
        )
    return python


def fill(home: Path, *, sessions: int, messages: int, seed: int = 0) -> None:
    """Grow home/state.db through Hermes' own API to these totals, and leave it closed."""
    home.mkdir(parents=True, exist_ok=True)
    totals = [f"--sessions={sessions}", f"--messages={messages}", f"--seed={seed}"]
    subprocess.run(
        [hermes_python(), TESTBED / "filler.py", *totals],
        env={**os.environ, "HERMES_HOME": str(home.resolve())},
        stdin=subprocess.DEVNULL,
        check=True,
    )


def write_config(home: Path, *, model_port: int | None = None, irc_port: int | None = None, **more: Any) -> None:
    """Configure a gateway that stays offline. The ports are those of fake_services.py, if it runs."""
    config: dict[str, Any] = {
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "model_catalog": {"enabled": False},
        # An expiring session is rewritten, which would spoil comparisons with the originals.
        "session_reset": {"mode": "none"},
        "curator": {"enabled": False},
        **more,
    }
    if model_port is not None:
        config["model"] = {
            "provider": "custom",
            "default": "echo",
            "base_url": f"http://127.0.0.1:{model_port}/v1",
            "api_key": "unused",
            # Without it Hermes asks public catalogues.
            "context_length": 128_000,
        }
        config["platform_toolsets"] = {"irc": []}
    home.mkdir(parents=True, exist_ok=True)
    if irc_port is not None:
        irc = {
            "IRC_SERVER": "127.0.0.1",
            "IRC_PORT": irc_port,
            "IRC_USE_TLS": "false",
            "IRC_NICKNAME": irc_nick(home),
            "IRC_CHANNEL": "lobby",
            "IRC_HOME_CHANNEL": "lobby",
            "IRC_ALLOW_ALL_USERS": "true",
        }
        (home / ".env").write_text("".join(f"{name}={value}\n" for name, value in irc.items()))
    # JSON is YAML, and needs no library.
    (home / "config.yaml").write_text(json.dumps(config, indent=2) + "\n")


def irc_nick(home: Path) -> str:
    """Return the name under which this home's gateway is on IRC: one for each profile."""
    return f"hermes-{home.name}" if home.parent.name == "profiles" else "hermes"
