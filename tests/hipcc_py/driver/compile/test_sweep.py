"""Holds each row of the table of options to plain clang. By default a sample runs; SWEEP=all runs every flag."""

import os
import random
import shlex

import pytest

from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.driver.compile.passes.cc1_options import OPTIONS, Precompiling, Stage, row_for
from hipcc_py.toolchain.clang_traits import ClangTraits
from tests.support import sweep
from tests.support.cached_compiles import QUICK, compile_once, compile_plainly, last_report, use_tiny_toolchain
from tests.support.splitting import reuse
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_23, CLANG_24, ROCM_7, on_every_toolchain, on_toolchains

EVERYTHING = os.environ.get("SWEEP") == "all"


def sweep_for(toolchain):
    groups = (*sweep.AFFECTING, *sweep.INERT)
    lines = (" ".join(each for each in group if is_for(toolchain, each, sweep.FLAG_VERSIONS)) for group in groups)
    return list(filter(None, lines))


def cases():
    for toolchain in (CLANG_15, CLANG_19, ROCM_7, CLANG_23, CLANG_24):
        lines = sweep_for(toolchain)
        for line in lines if EVERYTHING else random.Random(toolchain.name).sample(lines, 2):
            yield pytest.param(toolchain, line, id=f"{toolchain.name} {line[:40]}")


def is_for(toolchain, name, versions):
    first, last = versions.get(name, (0, 99))
    return first <= toolchain.major <= last


def command(box, flags):
    """Its targets are one family."""
    tiny = QUICK.replace("-Xclang system", f"-Xclang {box / 'system'}")
    return f"{tiny} -cuid=sweep -MD -std=c++17 --offload-arch=gfx1030,gfx1031 {flags}"


def prepare(box):
    use_tiny_toolchain(box, sweep.HEADER)
    for name, text in {"a.hip": sweep.SOURCE, **sweep.FILES}.items():
        box.write(name, text)


def planned_passes(box, flags):
    lines = box.hipcc(f"{command(box, flags)} -c a.hip -o a.o -###").stderr.splitlines()
    traits = ClangTraits(box.toolchain.major)
    return [Cc1.read(shlex.split(line), traits) for line in lines if '"-cc1"' in line]


@pytest.mark.parametrize(("toolchain", "flags"), list(cases()))
def test_shortcuts_are_taken_and_change_nothing(box, flags, monkeypatch):
    monkeypatch.chdir(box.folder)
    prepare(box)
    passes, traits = planned_passes(box, flags), ClangTraits(box.toolchain.major)
    assert [each.obstacle for each in passes if each.obstacle] == []
    plain = compile_plainly(box, command(box, flags))
    assert plain.status == 0, plain.diagnostics
    if is_verbose := flags.endswith(" -v"):  # it shows the commands that ran
        plain = plain._replace(diagnostics="")

    def compile_again():
        result, _ = compile_once(box, command(box, flags), "a.hip", eagerly=True, with_results=True)
        assert (result._replace(diagnostics="") if is_verbose else result) == plain
        return last_report(box)

    report = compile_again()
    split = [each for each in passes if each.has("-emit-obj") and not has(each, "stage", Stage.WHOLE)]
    assert reuse(report, "back ends")[1] >= len(split)
    if traits.generates_apart and not any(has(each, "stage", Stage.WHOLE) or each.has("-fgpu-rdc") for each in passes):
        assert reuse(report, "front ends")[0] == 1
    if not any(has(each, "precompiling", Precompiling.FORBIDDEN, Precompiling.IF_VOUCHED) for each in passes):
        served, tried = reuse(report, "precompiled headers")
        if "-fcolor-diagnostics" in flags:
            assert "a diagnostic would be worded otherwise" in report
        elif flags == "-fgpu-rdc":  # a device library's inline assembly may keep the device passes plain
            assert served > 0
        else:
            assert served == tried > 0 if traits.dumps_ir_to_files else served == len(split)
    assert reuse(compile_again(), "passes") == (len(passes), len(passes))
    links = reuse(last_report(box), "device links")
    assert links[0] == links[1]
    assert "no cached device link" not in last_report(box) or is_verbose or flags.startswith("-R")  # it would speak

    if any(has(each, "precompiling", Precompiling.IF_VOUCHED) for each in passes):
        vouched = f"{command(box, flags)} --hipcc-precompile=auto --hipcc-self-check"
        result, served = compile_once(box, vouched, "a.hip", eagerly=True)
        assert (result.status, served) == (0, len(passes)), result.diagnostics


def has(cc1, trait, *values):
    return any(getattr(each.option, trait) in values for each in cc1.arguments)


@on_toolchains(ROCM_7)
def test_each_flag_affects_the_source(box):
    prepare(box)
    flags = [each for group in sweep.AFFECTING for each in group]
    chosen = flags if EVERYTHING else random.Random(0).sample(flags, 4)
    baseline = compile_plainly(box, command(box, ""))
    assert [each for each in chosen if compile_plainly(box, command(box, each)) == baseline] == []
    on_gfx90a = command(box, "--offload-arch=gfx90a")  # the family's targets have no such atomic
    assert compile_plainly(box, f"{on_gfx90a} -munsafe-fp-atomics") != compile_plainly(box, on_gfx90a)


@on_every_toolchain
def test_every_row_is_swept(box):
    prepare(box)
    clang = [f"{box.toolchain.clang_folder}/clang++", f"--rocm-device-lib-path={box.toolchain.device_libraries}"]
    clang += ["-O3", "--rocm-path=/usr", "--hip-version=5.2.0", "-c", "a.hip", "-###"]
    flags = [each.replace("--hipcc-no-func-supp", "") for each in sweep_for(box.toolchain)]
    plans = (box.run([*clang, *shlex.split(command(box, each))]).stderr for each in flags)
    words = {word for plan in plans for line in plan.splitlines() if '"-cc1"' in line for word in shlex.split(line)}
    expected = {row for row in OPTIONS if is_for(box.toolchain, row, sweep.ROW_VERSIONS)}
    assert expected - set(map(row_for, words)) == set()
