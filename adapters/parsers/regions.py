"""Follows a reply through the regions of a transformers response template."""

from typing import Protocol

from transformers.utils.chat_parsing import ResponseParser
from transformers.utils.chat_parsing.response_templates import ResponseTemplate

from diglot.adapters.parsers.formats import CONTENT

_WINDOW = 256


class RegionReader(Protocol):
    def read(self, region: str, text: str) -> None: ...

    def enter(self, region: str, marker: str) -> bool:
        """Whether the marker counts. One that does not is read as text."""


class Regions:
    """Each look at the text uses a new `ResponseParser`, as one kept for a whole reply would copy
    that reply for every token, and could not be told that a marker is only quoted.
    """

    def __init__(self, template: ResponseTemplate, reader: RegionReader, start: str) -> None:
        self._template = template
        self._reader = reader
        self._region = start
        self._unread = ""
        fields = template.fields.items()
        self._openers = {name: "".join(field.open_literals or ()) for name, field in fields}
        self._closers = {name: "".join(field.close_literals or ()) for name, field in fields}
        self.markers = {*self._openers.values(), *self._closers.values()} - {""}
        self._initials = {marker[0] for marker in self.markers}

    def feed(self, text: str) -> None:
        if not self._unread and self._initials.isdisjoint(text):
            self._reader.read(self._region, text)
            return
        for start in range(0, len(text), _WINDOW):
            self._unread += text[start : start + _WINDOW]
            while self._read_past_marker():
                pass

    def flush(self) -> None:
        """At the end, the beginning of a marker is text."""
        self._reader.read(self._region, self._take(self._unread))

    def _read_past_marker(self) -> bool:
        parser = ResponseParser(self._template, prefix="")
        parser.feed(self._openers[self._region])
        for event in parser.feed(self._unread):
            kind, region = event["type"], event["field"]
            if kind == "region_chunk":
                self._reader.read(region, self._take(event["text"]))
            elif region != CONTENT:
                if kind == "region_open":
                    self._cross(region, self._openers[region])
                else:
                    self._cross(CONTENT, self._closers[region])
                return True
        return False

    def _cross(self, region: str, marker: str) -> None:
        if self._reader.enter(region, self._take(marker)):
            self._region = region
        else:
            self._reader.read(self._region, marker)

    def _take(self, text: str) -> str:
        self._unread = self._unread[len(text) :]
        return text
