"""The `task` choices: what a model's output means, its loss, and its scores."""
