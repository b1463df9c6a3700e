"""Everything between a `CompletionRequest` and an engine's token ids, once for all engines."""
