"""Takes, sends, pulls, expires and drills the copies of a store."""
