"""What the dialects have in common, which is nearly everything."""
