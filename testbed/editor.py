"""Delete, rename, rewrite and rewind in the store of $HERMES_HOME, as a user does. Run by Hermes' interpreter."""

from __future__ import annotations

from hermes_state import SessionDB


def main() -> None:
    db = SessionDB()
    # As in most builds but Debian's: deleted rows stay on the free pages, where a salvage might find them.
    db._conn.execute("PRAGMA secure_delete = OFF")
    childless = "SELECT id FROM sessions s WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE parent_session_id = s.id)"
    ids = [row[0] for row in db._conn.execute(f"{childless} AND message_count > 5 ORDER BY rowid")]
    deleted, also_deleted, renamed, rewritten, rewound = ids[1:6]
    db.set_session_title(renamed, "A title given later")
    summary = [{"role": "user", "content": "Sum up the plan"}, {"role": "assistant", "content": "The plan in short"}]
    db.replace_messages(rewritten, summary)
    questions = [message["id"] for message in db.get_messages(rewound) if message["role"] == "user"]
    db.rewind_to_message(rewound, questions[-1])
    db.delete_session(deleted)
    db.delete_session(also_deleted)
    db.close()


if __name__ == "__main__":
    main()
