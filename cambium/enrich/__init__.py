"""Has a model of the user's write the asks that items lack."""
