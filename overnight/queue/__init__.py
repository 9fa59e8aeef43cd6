"""The way onto the branch: approval, the merge queue, the commits, and keeping each flag true."""
