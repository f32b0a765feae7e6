"""The GPUs are the same however rocminfo's output was pasted."""

import re

import pytest

from hipcc_py import bundler

OUTPUT = """\
ROCk module is loaded
*******
Agent 1
*******
  Name:                    AMD EPYC 7763 64-Core Processor
  Device Type:             CPU
*******
Agent 2
*******
  Name:                    gfx90a
  Marketing Name:          AMD Instinct MI210
  ISA Info:
    ISA 1
      Name:                    amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-
*******
Agent 3
*******
  Name:                    gfx1100
  ISA Info:
    ISA 1
      Name:                    amdgcn-amd-amdhsa--gfx1100
    ISA 2
      Name:                    amdgcn-amd-amdhsa--gfx11-generic
"""

PASTES = {
    "clean": OUTPUT.encode(),
    "windows": OUTPUT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": OUTPUT.encode("utf-16"),
    "utf-16 without a mark": OUTPUT.encode("utf-16-be"),
    "quoted": re.sub("(?m)^", "> > ", OUTPUT).encode(),
    "coloured": OUTPUT.replace("gfx", "\x1b[01;31m\x1b[Kgfx\x1b[m\x1b[K").encode(),
    "flattened": " ".join(OUTPUT.split()).encode(),
    "markdown": OUTPUT.replace("Name:", "**Name:**").replace("--", "\u2013").replace(" ", "\xa0").encode(),
    "with a title": f"My program for gfx906 fails:\n```\n$ rocminfo\n{OUTPUT}```".encode(),
    "through grep": "".join(line for line in OUTPUT.splitlines(True) if "gfx" in line).encode(),
    "twice": (OUTPUT * 2).encode(),
    "cut short": OUTPUT[: OUTPUT.index("--gfx1100") + 8].encode(),
}


def gpus(pasted):
    return [str(gpu) for gpu in bundler.read_gpus(pasted)]


@pytest.mark.parametrize("paste", PASTES)
def test_pasted(paste):
    assert gpus(PASTES[paste]) == ["gfx90a:sramecc+:xnack-", "gfx1100"]


@pytest.mark.parametrize(
    ("old", "new"), [("gfx906+sram-ecc", "gfx906:sramecc+:xnack-"), ("gfx906+xnack+sram-ecc", "gfx906:sramecc+:xnack+")]
)
def test_old_spelling_leaves_out_what_is_off(old, new):
    assert gpus(f"Name: gfx906\nName: amdgcn-amd-amdhsa--{old}\n".encode()) == [new]


def test_driver_not_loaded():
    with pytest.raises(bundler.FormatError, match="driver was not loaded"):
        gpus(b"\x1b[31mROCk module is NOT loaded, possibly no GPU devices\x1b[0m\n")
