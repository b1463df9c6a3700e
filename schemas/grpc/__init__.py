"""The gRPC interface. `make proto` writes the Python files from completion.proto."""
