"""Plans and runs products. Nothing here knows NumPy, needs the GIL or raises."""
