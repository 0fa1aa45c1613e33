"""All that is particular to Hermes: homes, its interpreter, table roles and search layouts."""
