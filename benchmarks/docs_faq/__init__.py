"""docs-faq is real FAQ pages with their users' problems. This holds the queries, the labels, and where the text is."""
