"""Snapshots of a store: taking, pruning and transferring them."""
