"""One module for each command, or family of commands. Each imports what is heavy on use."""
