"""Places given as a path or a URL."""

import ipaddress
import re
from urllib.parse import urlsplit

WITHHELD = "http://withheld.invalid/"
"""Stands for a URL in what is stored."""


def is_url(place: str) -> bool:
    return "://" in place


def is_loopback(url: str) -> bool:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or "@" in parts.netloc or parts.port == 0:
            return False
        return (
            parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname or "").is_loopback
        )
    except ValueError:
        return False


def shown(text: str) -> str:
    """A place, or someone's text that may be one, as it can go into a message."""
    return without_secrets(_without_query(text))


def _without_query(text: str) -> str:
    """Drops all from the first query string on: a mistyped one can hold spaces and quotes."""
    return re.sub(r"(?s)(?<=\S)\?(?!\.\.\.).+", "?...", text)


def without_secrets(text: str) -> str:
    """Drops the passwords and signatures of URLs, and the keys of connection strings."""
    # Bounded, or a long text with many URLs would be searched to its end from each.
    text = re.sub(r"://[^/\s:]*(:\S{0,2048})?@", "://...@", text)
    return re.sub(r"(?i)\b(sig|code|token|\w*key|sharedaccesssignature)=[^\s;&]+", r"\1=...", text)


def could_hold_a_key(template: str) -> bool:
    """Anything with a query, or with more in its path than short words and placeholders."""
    parts = urlsplit(template)
    plain = re.fullmatch(r"(/([a-z]{0,10}|v[0-9]|\{\w+\}))*", parts.path)
    return bool(parts.query or parts.fragment or not plain)
