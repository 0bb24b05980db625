"""An agent's turn with one tool, in StageFlow and in two agent frameworks."""
