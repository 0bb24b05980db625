"""The side of the server that answers requests."""
