"""The model loop. It knows no feature."""
