"""The commands. Each imports its heavy libraries only once it needs them."""
