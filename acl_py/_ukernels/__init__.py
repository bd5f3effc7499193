"""The C micro-kernels and the choice among them."""
