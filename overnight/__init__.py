"""The command line, the run and its queue, and everything that a person reads."""
