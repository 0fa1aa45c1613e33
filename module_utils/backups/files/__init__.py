"""Saves Hermes' own files, and writes them out again."""
