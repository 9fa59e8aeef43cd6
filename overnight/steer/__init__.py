"""A person's say: changes to the list, answers to questions, and a changed spec."""
