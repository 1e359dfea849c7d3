"""What the runtime itself does to tensors: views, writes, reshards and local tensors."""
