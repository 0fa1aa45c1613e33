"""Puts Hermes' own files back in place."""
