"""The `completion` gRPC services."""
