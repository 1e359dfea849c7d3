"""Built-in named sharding rules, a module for each family."""
