"""Archives as they are stored: old conversations that were moved out of a store."""
