"""Give a test host a Hermes home with a small store, and keep the undamaged store for comparison.

It runs on the host, since a search index must be written by the SQLite that will judge it.
"""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path

from testbed import fake_services, incident
from testbed.hermes import fill, write_config

SESSIONS = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--original", type=Path, required=True, help="where to keep the undamaged store")
    parser.add_argument("--damage", choices=("none", "routing", "incident"), required=True)
    parser.add_argument("--messages", type=int, required=True)
    args = parser.parse_args()

    store = args.home / "state.db"
    fill(args.home, sessions=SESSIONS - 2, messages=args.messages - 40)
    incident.keep_older_copy(args.home)
    fill(args.home, sessions=SESSIONS, messages=args.messages)
    write_config(args.home, model_port=fake_services.MODEL_PORT, irc_port=fake_services.IRC_PORT)
    # A mode that no default gives, so that keeping it proves something.
    store.chmod(0o640)
    shutil.copy(store, args.original)
    if args.damage == "incident":
        # Every write fails.
        incident.damage(store)
    elif args.damage == "routing":
        # Messages can be committed for as long as the run takes, so a recovery has to catch up.
        incident.damage(store, tables=["gateway_routing"], trigram_pages=0)


if __name__ == "__main__":
    main()
