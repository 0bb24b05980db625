"""The one stream of transactions through which a process starts, takes and stores runs."""
