"""What watches the loop: before a tool, after it, and when the model ends its turn."""
