"""This is `cambium eval`, which measures recall on a team's own questions and says whether it is good enough."""
