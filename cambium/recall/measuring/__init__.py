"""`cambium eval`: how recall does on a team's own questions, and whether that is good enough."""
