"""Guesses what a user may have meant by a target ID that is none."""

import difflib
import re

from .processors import ALIASES, PROCESSORS

# Product names that people type where a processor belongs.
_PRODUCTS = {
    "mi25": "gfx900",
    "mi50": "gfx906",
    "mi60": "gfx906",
    "mi100": "gfx908",
    "mi200": "gfx90a",
    "mi210": "gfx90a",
    "mi250": "gfx90a",
    "mi300": "gfx942",
    "mi325": "gfx942",
    "mi350": "gfx950",
    "mi355": "gfx950",
}


def suggest_target(text: str) -> str | None:
    """The valid target ID that `text` most likely stands for."""
    lowered = text.lower().strip()
    word = re.split(r"[:+_, ]|-?(?:xnack|sram)", lowered)[0]
    product = re.sub(r"(?<=\d)[ax]$", "", word)
    # Letters that are mistaken for digits, and a dropped or garbled prefix.
    number = re.sub(r"^(amd)?[gfx]*-?", "", word)
    number = number if "generic" in number else number.translate(str.maketrans("oli", "011"))
    guesses = [ALIASES.get(word), _PRODUCTS.get(product), f"gfx{number}"]
    guesses += [f"gfx{close}" for close in difflib.get_close_matches(number, [name[3:] for name in PROCESSORS], 1)]
    processor = next((PROCESSORS[guess] for guess in guesses if guess in PROCESSORS), None)
    if processor is None:
        return None
    modes = {}
    for before, name, after in re.findall(r"(\+?)(sram-?e?c*|xna?c?k?)[=_]?(\+|-|on|off)?", lowered):
        feature = "xnack" if name.startswith("x") else "sramecc"
        if feature in processor.features:
            modes[feature] = "-" if after in ("-", "off") and not before else "+"
    return processor.name + "".join(f":{feature}{mode}" for feature, mode in sorted(modes.items()))
