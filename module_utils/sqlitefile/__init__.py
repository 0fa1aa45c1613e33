"""The SQLite file format, read-only: header, pages, records, WAL and journal."""
