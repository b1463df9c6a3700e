"""Request bodies as clients send them. Null always means absent."""
