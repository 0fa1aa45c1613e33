"""What a store had earlier, and how it is related to a copy."""
