"""The test runners that Overnight knows, one in each file."""
