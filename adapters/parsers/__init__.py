"""Parsers that split a chat reply into content, reasoning and tool calls as it is written."""
