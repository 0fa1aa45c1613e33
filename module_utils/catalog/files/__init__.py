"""Reads the history of Hermes' own files, which are kept as the rows of one more database."""
