"""What the server keeps in its database. Each function here works inside one transaction."""
