"""What the installed hooks do. Only `answering` and `alone` may import the tools: the rest runs on every event."""
