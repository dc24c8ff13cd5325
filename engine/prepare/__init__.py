"""What is done to data before any family sees them, and how it is undone."""
