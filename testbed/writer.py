"""Hold the store of $HERMES_HOME open and keep committing to it. Under Hermes' interpreter, Hermes' own code does.

Each message's content is one token. A token is written to the file of acknowledgements only
after its commit, so every line there is a message that must never be lost.
"""

from __future__ import annotations

import argparse
import os
import signal
import sqlite3
import sys
import time
import uuid
from typing import Any

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


class PlainStore:
    """The same commits without Hermes, whose start takes ten times as long."""

    def __init__(self) -> None:
        path, patience = os.path.join(os.environ["HERMES_HOME"], "state.db"), float(os.environ.get("PATIENCE", 15))
        self.db = sqlite3.connect(path, timeout=patience, isolation_level=None)
        self.close = self.db.close

    def create_session(self, name: str, source: str) -> None:
        self.db.execute(
            "INSERT OR IGNORE INTO sessions (id, source, started_at) VALUES (?, ?, ?)", (name, source, time.time())
        )

    def append_message(self, *values: str) -> None:
        self.db.execute(
            "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)", (*values, time.time())
        )


def open_store() -> Any:
    try:
        from hermes_state import SessionDB
    except ModuleNotFoundError:
        return PlainStore()
    return SessionDB()


class Writer:
    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.db: Any = None
        self.has_session = False
        # Shared by this process's tokens, which tells commits before a restart from those after.
        self.prefix = f"ack{uuid.uuid4().hex[:12]}n"
        self.attempts = 0

    def commit(self) -> str:
        if self.db is None:
            self.db = open_store()
        if not self.has_session:
            self.db.create_session(self.session_id, "cli")
            self.has_session = True
        self.attempts += 1
        token = f"{self.prefix}{self.attempts:06d}"
        self.db.append_message(self.session_id, "user", token)
        return token

    def close(self) -> None:
        if self.db is not None:
            self.db.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acks", required=True, help="file that gets a line for each committed token")
    parser.add_argument("--session", default="testbed-writer")
    parser.add_argument("--interval", type=float, default=0.2, help="seconds between messages")
    parser.add_argument("--abruptly", action="store_true", help="exit without closing the store, which leaves its WAL")
    parser.add_argument("--optimize", action="store_true", help="merge the search indexes last, as Hermes often does")
    args = parser.parse_args()

    # Blocked, so that a stop never falls between a commit and its acknowledgement.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    writer = Writer(args.session)
    with open(args.acks, "a") as acks:
        while True:
            try:
                print(writer.commit(), file=acks, flush=True)
            except (sqlite3.Error, OSError) as error:
                print(f"write failed: {error}", file=sys.stderr, flush=True)
            # After SIGSTOP and SIGCONT it can return a record of no signal.
            received = signal.sigtimedwait(STOP_SIGNALS, args.interval)
            if received and received.si_signo in STOP_SIGNALS:
                break
    if args.optimize:
        writer.db.optimize_fts()
    if args.abruptly:
        os._exit(0)
    writer.close()


if __name__ == "__main__":
    main()
