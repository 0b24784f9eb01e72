"""Keeps database passwords out of any text that is shown or stored."""

from __future__ import annotations

import re

MASK = "***"

# People paste passwords unescaped, so one runs to the last @ of the line.
_IN_ADDRESS = re.compile(r"(://[^:/\s]*:)[^\n]*(@)")
_WITH_NO_SCHEME = re.compile(r"(\w:)[^\s:@/]+(@)")
_AS_SETTING = re.compile(
    r"""((?:password|passwd|pwd|secret|token)(?:\s?=\s?|%3D))"""
    r"""(?:'[^'\n]*'|"[^"\n]*"|\{[^}\n]*\}|[^&;\s]*[^&;\s'",])""",
    re.IGNORECASE,
)


def hide_passwords(text: str) -> str:
    """`text` without the passwords of `scheme://user:password@host` and `password=...`."""
    lines = (
        _IN_ADDRESS.sub(rf"\1{MASK}\2", head + at) + tail
        for head, at, tail in (line.rpartition("@") for line in text.split("\n"))
    )
    text = _WITH_NO_SCHEME.sub(rf"\1{MASK}\2", "\n".join(lines))
    return _AS_SETTING.sub(rf"\1{MASK}", text)
