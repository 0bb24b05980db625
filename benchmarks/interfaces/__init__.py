"""The product through each interface, at 1, 10 and 100 times a size."""
