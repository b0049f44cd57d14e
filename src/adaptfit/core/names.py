"""How a name that a user types finds a column: "t" answers to "T (s)"."""

import re
from collections.abc import Iterable

_UNIT = re.compile(r"(?<=\S)(?:\s*[(\[](.*)[)\]]|\s*/\s*(.+)|\s+in\s+(\S+)|,\s+(\S+))$")


def split_unit(header: str) -> tuple[str, str]:
    """The name and unit in "t (s)", "t [s]", "t / s", "t, s" or "t in s". The unit may be empty."""
    header = header.strip()
    unit = _UNIT.search(header)
    return (header[: unit.start()], unit[unit.lastindex or 0]) if unit else (header, "")


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip()).casefold()


def match_names(wanted: Iterable[str], headers: Iterable[str]) -> dict[str, str]:
    """The header of each wanted name that has one. A header serves one name only.

    An exact match wins, then one without the unit, then one that ignores case and spaces.
    """
    names = list(dict.fromkeys(wanted))
    free = [header for header in headers if isinstance(header, str)]
    found: dict[str, str] = {}
    for fold, keep_unit in ((str, True), (str, False), (_folded, True), (_folded, False)):
        spelt: dict[str, list[str]] = {}
        for header in free:
            spelt.setdefault(fold(header if keep_unit else split_unit(header)[0]), []).append(
                header
            )
        for name in names:
            if name not in found and (matches := spelt.pop(fold(name), None)):
                if len(matches) > 1:
                    choices = " or ".join(map(repr, matches))
                    raise ValueError(f"{name!r} could mean the column {choices}; be more exact")
                found[name] = matches[0]
                free.remove(matches[0])
    return found
