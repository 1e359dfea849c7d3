"""The steps of a generated function, which carry out a plan on tensors."""
