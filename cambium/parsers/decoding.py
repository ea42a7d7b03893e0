"""Turns a file's bytes into text."""

from collections.abc import Callable

from cambium.base.errors import CambiumError

_LEGACY = {"sloppy-windows-1252": "Windows-1252", "macroman": "Mac Roman"}


def decoded(data: bytes, name: str, warn: Callable[[str], None]) -> str:
    """Return the text, with \\n at the end of each line. Valid UTF-8 is always read as UTF-8."""
    import ftfy  # late, since most commands read no file

    try:
        text, encoding = ftfy.guess_bytes(data)
    except UnicodeDecodeError:
        raise CambiumError(f"{name} starts as UTF-16, but is damaged or cut short. Save it as UTF-8.") from None
    if (null := text.find("\0")) >= 0:
        line = text.count("\n", 0, null) + 1
        raise CambiumError(
            f"{name} has a null character at line {line}, so it is binary, UTF-32, or UTF-16 with no byte order mark. "
            "Save it as UTF-8."
        )
    if encoding in _LEGACY:
        warn(f"{name} is not UTF-8, and was read as {_LEGACY[encoding]}. If letters look wrong, save it as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
