"""The machine: accounts, holders of a file, service managers, disk space, durable renames."""
