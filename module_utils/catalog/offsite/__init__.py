"""The copies off the host as they are stored: their repository, tags and series."""
