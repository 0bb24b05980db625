"""What a run of a graph can cost, worked out without running it."""
