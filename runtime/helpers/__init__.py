"""Functions of shapes and attributes that formulas may call."""
