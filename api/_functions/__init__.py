"""Functions whose Python signature in Paddle differs from that of the op, or that have no op."""
