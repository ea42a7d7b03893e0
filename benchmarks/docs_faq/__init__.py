"""Real FAQ and troubleshooting pages with their users' problems: the queries, the labels, and where the text is."""
