"""The running gateway: pipeline, HTTP and gRPC servers, settings and command line."""
