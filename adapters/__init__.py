"""Translations between the shared types and the outside: clients, engines, model formats."""
