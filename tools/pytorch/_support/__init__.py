"""What generated torch ops stand on. They reach it through `gradsmith.pytorch.v1`."""
