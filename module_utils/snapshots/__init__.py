"""Taking and finding copies of a store."""
