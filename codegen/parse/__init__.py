"""From bytes to drafts: entries whose values are read, and whose names are not yet resolved."""
