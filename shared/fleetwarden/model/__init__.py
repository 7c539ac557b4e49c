"""The values that every other layer passes around. Nothing here does I/O."""
