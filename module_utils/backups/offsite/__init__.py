"""Encrypted copies of a whole home, kept off the host by restic."""
