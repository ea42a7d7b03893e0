"""This has the user's model write the asks that items lack."""
