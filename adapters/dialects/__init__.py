"""Pure functions from each client dialect to a `CompletionRequest`, and from events back."""
