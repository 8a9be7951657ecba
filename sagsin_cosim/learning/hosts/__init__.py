"""The `engine` choices: where a round's cohorts are trained."""
