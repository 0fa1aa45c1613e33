"""Real Hermes stores, their damage and their processes, for the tests, the demo and the benchmarks."""
