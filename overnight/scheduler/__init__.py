"""From a ready feature to its commit: the state machine, the merge queue and approvals."""
