"""What the server does for a tenant. No request is in sight, so that a timer can call it too."""
