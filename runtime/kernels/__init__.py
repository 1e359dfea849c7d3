"""Built-in kernels, a module for each family of ops."""
