"""Where a tensor's blocks lie on a mesh, and the moves from one layout to another."""
