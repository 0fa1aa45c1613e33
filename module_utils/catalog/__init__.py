"""Lists, chooses and unpacks the copies of a store."""
