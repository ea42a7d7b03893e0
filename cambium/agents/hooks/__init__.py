"""This is what the installed hooks do. Only `answering` and `standalone` import the tools, which load slowly."""
