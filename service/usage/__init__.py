"""A fit in Python and in the shell: the same methods and replies, whether it ran here or on a server."""
