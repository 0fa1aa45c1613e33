"""Snapshots as they are stored: their manifests."""
