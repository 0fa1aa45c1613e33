"""Most ticks of the scheduler find that nothing has changed. These find it out without importing the engine."""
