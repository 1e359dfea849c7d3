"""Built-in shape and dtype functions, a module for each family of ops."""
