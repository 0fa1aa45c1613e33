"""How each operation builds the new store from the current one. This code runs under Hermes' interpreter."""
