"""The side of the server that runs graphs."""
