"""The backward pass: the engine, and what generated grad nodes share."""
