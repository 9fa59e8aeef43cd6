"""Sessions on other machines, through Temporal."""
