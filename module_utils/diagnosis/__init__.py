"""Says why a store broke: what the damage looks like, when it came, and what else happened then."""
