"""The page on which a person answers one question. It has no script, and needs no sign-in."""
