"""A process that holds the store of $HERMES_HOME and commits when it is told to. Run by Hermes' interpreter.

Each line on stdin is `SESSION COUNT LENGTH`. It answers with a line of JSON: the texts that were committed.
"""

from __future__ import annotations

import json
import random
import sqlite3
import string
import sys
import uuid

from hermes_state import SessionDB


def text_of(length: int) -> str:
    words = ("".join(random.choices(string.ascii_lowercase, k=7)) for _ in range(length // 8))
    return " ".join([f"puppet{uuid.uuid4().hex}", *words])


def main() -> None:
    db = SessionDB()
    print("[]", flush=True)
    for line in sys.stdin:
        session, count, length = line.split()
        committed = []
        try:
            db.create_session(session, "cli")
            for text in (text_of(int(length)) for _ in range(int(count))):
                db.append_message(session, "user", text)
                committed.append(text)
        except sqlite3.DatabaseError as error:
            print(f"write failed: {error}", file=sys.stderr)
        print(json.dumps(committed), flush=True)
    db.close()


if __name__ == "__main__":
    main()
