"""Where `_inspect` listens to the engine. Otherwise nobody does."""

observer = NULL
