"""The built-in ops' functions. A family's kernels, infer_meta, rules and helpers share a file."""
