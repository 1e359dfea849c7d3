"""From drafts to the model: resolves every name, within an entry and between entries."""
