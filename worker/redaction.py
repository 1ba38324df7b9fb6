"""Taking API keys out of text before it is stored or logged."""

import os
import re
from collections.abc import Iterable

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
key_variables: set[str] = set()  # The environment variables that a sweep has named for its keys.


def redact(text: str, key: str | None) -> str:
    # A short key is a placeholder, and taking it out would garble ordinary words.
    if not key or len(key) < 8:
        return text
    # JSON may escape a key's punctuation, and parsing would then bring the key back.
    spellings = (c if c.isalnum() else rf"(?:\\*{re.escape(c)}|\\+u(?i:{ord(c):04x}))" for c in key)
    # Providers quote a wrong key with stars in its middle.
    masked = rf"\b{re.escape(key[:2])}[\w-]{{,40}}\*{{3,200}}[\w-]{{,10}}{re.escape(key[-2:])}"
    return re.sub(f"{''.join(spellings)}|{masked}", "[key]", text)


def redact_reply(text: str, key: str | None) -> str:
    """For text that is no error. A key that is a word or two is a placeholder, which such text may use."""
    return text if key and re.fullmatch(r"[A-Za-z_ -]{,15}", key) else redact(text, key)


def without_keys(text: str, among: Iterable[str] = os.environ) -> str:
    """For text from code that may know any key of this process, such as a plug-in's exception."""
    for name in list(among):
        if name in key_variables or _SECRET_NAME.search(name):
            key = os.environ.get(name, "").strip()
            text = redact_reply(text, key) if key in text else text
    return text
