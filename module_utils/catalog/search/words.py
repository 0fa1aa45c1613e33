"""The words that the operator has typed, and how they are found in what Hermes has stored."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...text import printable

# How Hermes marks a message whose content is a list or a mapping.
_STRUCTURED = "\x00json:"
# In such content and in tool calls, these hold nothing that anybody has said.
_BOOKKEEPING = frozenset({"type", "id", "call_id", "response_item_id", "detail", "media_type", "extra_content"})
_BEFORE, _EXCERPT = 40, 120


class Words:
    """A set of them is a number with one bit for each word."""

    def __init__(self, typed: Iterable[str] = ()) -> None:
        self._typed = [word for each in typed for word in each.split()]
        self._bits = [(1 << at, _folded(word)) for at, word in enumerate(self._typed)]
        self.all = (1 << len(self._bits)) - 1

    def within(self, text: str) -> int:
        folded = _folded(text)
        return sum(bit for bit, word in self._bits if word in folded)

    def equal_to(self, name: str) -> int:
        """An id only counts as a whole, or every date and underscore would be found."""
        return sum(1 << at for at, word in enumerate(self._typed) if word == name)

    def excerpt(self, text: str) -> str:
        """Returns one harmless line around the first of the words."""
        folded = _folded(text)
        wanted = min(at for _, word in self._bits if (at := folded.find(word)) >= 0)
        # Folding can change a text's length, so the place is sought again in the original.
        low, high = (wanted, wanted) if text.isascii() else (0, len(text))
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if len(_folded(text[:middle])) < wanted else (low, middle)
        start = max(0, low - _BEFORE)
        line = printable(" ".join(text[start : start + _EXCERPT].split()))
        return f"{'...' if start else ''}{line}{'...' if start + _EXCERPT < len(text) else ''}"


def as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else str(value) if isinstance(value, (int, float)) else ""


def said_in(value: object, *, is_json: bool = False) -> str:
    """Returns a stored value as people read it. JSON would hide letters, quotes and line breaks behind escapes."""
    text = as_text(value)
    is_json = is_json or text.startswith(_STRUCTURED)
    if is_json or (text.startswith(("{", "[")) and "\\" in text):
        with suppress(ValueError, RecursionError):
            decoded = "\n".join(_texts(json.loads(text.removeprefix(_STRUCTURED))))
            # What only looks like JSON may have been typed just so.
            return decoded if is_json else f"{decoded}\n{text}"
    return text


def _texts(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        yield from (text for key, each in value.items() if key not in _BOOKKEEPING for text in _texts(each, key))
    elif isinstance(value, list):
        yield from (text for each in value for text in _texts(each))
    elif not (isinstance(value, bool) or _is_a_picture(value)):
        yield said_in(value, is_json=name == "arguments")


def _is_a_picture(value: object) -> bool:
    """Any short word occurs somewhere in a megabyte of base64."""
    return isinstance(value, str) and value.startswith("data:") and ";base64," in value[:100]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    # Turkish has an i with a dot and one without, each with its own capital.
    return unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i").replace("\u0131", "i")
