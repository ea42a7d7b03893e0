"""The command line parses its arguments, calls the library and formats the reply."""
