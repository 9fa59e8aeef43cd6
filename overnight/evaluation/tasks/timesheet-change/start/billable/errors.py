class Mistake(Exception):
    """Something is wrong with a file. The text is shown to the user."""
