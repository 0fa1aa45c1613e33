"""Taking, keeping, finding, trying and pulling copies of a store."""
