"""The triggers. Each parses its input, calls the engine and returns."""
