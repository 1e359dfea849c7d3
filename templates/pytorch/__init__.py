"""The templates of `--target torch`."""
