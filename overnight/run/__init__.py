"""A night of sessions: picking, dispatch, limits, and the summary at its end."""
