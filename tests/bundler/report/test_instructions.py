"""What `inspect --kernel` and `diff --kernel` say of instructions and calls."""

import re
import shlex

import pytest

from hipcc_py import bundler
from tests.support.reports import plain_clang, run, run_json
from tests.support.sandbox import GFX90A, RDC
from tests.support.toolchains import CLANG_15, CLANG_24, REPOSITORY, ROCM_7, on_toolchains

CALLED = "__device__ __attribute__((noinline))"
on_every_generation = pytest.mark.parametrize(
    ("toolchain", "processor"),
    [(CLANG_15, "gfx90a"), (ROCM_7, "gfx90a"), (ROCM_7, "gfx942"), (ROCM_7, "gfx1201"), (CLANG_24, "gfx1250")],
    ids=lambda value: getattr(value, "name", value),
)


def build(box, processor, flags="", **sources):
    for name, source in sources.items():
        box.write(f"{name}.hip", source)
        plain_clang(box, f"--offload-arch={processor} --cuda-device-only -O2 {flags} -c {name}.hip -o {name}.o")


def details_of(box, name, file="k.o"):
    (details,) = bundler.describe_kernel(box / file, name, disassemble=True, llvm_bin=box.toolchain.clang_folder)
    return details


@on_every_generation
def test_calls_and_branches_have_names(box, processor):
    source = f"""
        {CALLED} int leaf(int x) {{ return x * x; }}
        {CALLED} int tail(int x) {{ return leaf(x + 1); }}
        {CALLED} int other(int x) {{ return x / 3; }}
        KERNEL(looping) {{ while (*out > 0) *out = tail(*out) - other(out[1]) - tail(out[2]); }}
        KERNEL(choosing) {{ int (*f)(int) = *out ? leaf : other; asm volatile("" : "+v"(f)); *out = f(1); }}
        KERNEL(spilling) {{
          *out = leaf(*out);
          asm volatile("" ::: {", ".join(f'"s{n}"' for n in range(34, 100))});
          *out = leaf(*out);
        }}"""
    build(box, processor, k=source)
    looping = details_of(box, "looping")
    text = "\n".join(looping.instructions)
    assert sorted(re.findall(r"s_swap.*-> (\w+)", text)) == ["other", "tail", "tail"]
    assert set(re.findall(r"branch\w* (\S+)", text)) == set(re.findall(r"(?m)^(L\d+):$", text)) != set()
    assert (sorted(looping.calls), looping.reaches) == (["other(int)", "tail(int)"], ("leaf(int)",))
    assert (looping.counts.indirect_calls, details_of(box, "choosing").counts.indirect_calls) == (0, 1)
    assert "\n".join(details_of(box, "spilling").instructions).count("-> leaf(int)") == 2
    tail = details_of(box, "tail")
    assert (tail.is_kernel, tail.reached_by) == (False, ("looping",))
    assert "-> leaf(int)" in "\n".join(tail.instructions)
    assert looping.callee_counts.total == sum(details_of(box, each).counts.total for each in ("leaf", "tail", "other"))


@on_every_generation
def test_classes_and_retry_loops(box, processor):
    source = """
        #define SWAP(p, old, new) __atomic_compare_exchange_n(p, &old, new, false, 0, 0)
        KERNEL(mixed) {
          int own[400]; __attribute__((shared)) int tile[64];
          own[*out] = 1; tile[out[1]] = own[out[2]]; asm volatile("" ::: "memory"); __atomic_fetch_add(out, *tile, 0);
        }
        KERNEL(retrying) {
          out += __builtin_amdgcn_workitem_id_x();
          for (int old = *out; !SWAP(out, old, old * 3);) {}
          __atomic_fetch_nand(out + 1, 5, 0);
        }
        KERNEL(once_each) {
          for (int i = __builtin_amdgcn_workitem_id_x(), old; i < 9999; i += 64)
            if (SWAP(out + i, (old = 0), 1)) out[i + 1] = 2;
        }"""
    build(box, processor, k=source)
    mixed, retrying, once_each = (details_of(box, each).counts for each in ("mixed", "retrying", "once_each"))
    assert (mixed.scratch, mixed.lds, mixed.atomics, mixed.matrix, mixed.other) == (2, 2, 1, 0, 0)
    assert mixed.total == sum(mixed[1:-2]) and mixed.waits and mixed.memory
    assert [each.compare_and_swap_loops for each in (mixed, retrying, once_each)] == [0, 2, 0]
    assert once_each.atomics


@on_toolchains(ROCM_7)
def test_matrix_instructions_own_buffers_and_long_branches(box):
    source = """
        typedef float four __attribute__((ext_vector_type(4)));
        KERNEL(product) {
          int own[400]; own[*out] = out[7]; out[8] = own[out[9]];
          *(four *)out = __builtin_amdgcn_mfma_f32_4x4x1f32(1, 2, *(four *)out, 0, 0, 0);
          __builtin_amdgcn_raw_buffer_store_b32(1, __builtin_amdgcn_make_buffer_rsrc(out, 0, 4, 0), 0, 0, 0);
        }
        KERNEL(far) { while (*(volatile int *)out) asm volatile(".rept 40\\ns_nop 0\\n.endr"); }"""
    build(box, "gfx90a", "-mllvm -amdgpu-s-branch-bits=4", k=source)
    product, far = details_of(box, "product"), details_of(box, "far")
    assert (product.counts.matrix, product.counts.scratch) == (1, 2)
    assert sum("buffer_store" in line for line in product.instructions) == 2
    assert re.search(r"s_setpc_b64 \S+  -> L\d", "\n".join(far.instructions)) and far.calls == ()


@on_toolchains(ROCM_7)
def test_hostcall_and_hidden_arguments(box):
    source = '__global__ void talks() { printf("hi"); } __global__ void quiet(int *p) { *p = blockDim.x; }'
    box.write("k.hip", f"#include <hip/hip_runtime.h>\n{source}")
    box.hipcc(f"{GFX90A} --cuda-device-only -c k.hip -o k.o")
    talks, quiet = (run(box, f"inspect k.o --kernel {name}").stdout for name in ("talks", "quiet"))
    assert "Hostcall" in talks and "Hostcall" not in quiet and "hidden_" not in talks + quiet
    assert "hidden_group_size_x" in run(box, "inspect k.o --kernel quiet --hidden-arguments").stdout
    details = bundler.describe_kernel(box / "k.o", "quiet")[0]
    assert details.needs_hostcall is False and details.arguments[1].kind.startswith("hidden_")


def test_report_without_llvm_lacks_only_the_counts(box):
    build(box, "gfx90a", k="KERNEL(k) {}")
    nowhere = {"PATH": "/nowhere", "ROCM_PATH": "/nowhere", "HIP_CLANG_PATH": "/nowhere"}
    result = run(box, "inspect k.o --kernel k", env=nowhere)
    assert "Occupancy" in result.stdout and "Instructions" not in result.stdout and "llvm-objdump" in result.stderr
    assert "needs llvm-objdump" in box.hipcc_error("inspect k.o --kernel k --disassemble", nowhere)


@pytest.mark.parametrize("flags", [GFX90A, RDC])
def test_diff_names_the_kernels_that_reach_a_change(box, flags):
    source = f"""
        {CALLED} int leaf(int x) {{ return x * FACTOR; }}
        {CALLED} int middle(int x) {{ return leaf(x) + 1; }}
        __device__ int (*table[])(int) = {{leaf, nullptr}};
        KERNEL(direct) {{ *out = middle(*out); }}
        KERNEL(by_table) {{ *out = table[*out](1); }}
        KERNEL(apart) {{ *out = 1; }}"""
    box.compile(f"{flags} -O2", old=source.replace("FACTOR", "77"), new=source.replace("FACTOR", "99"))
    (difference,) = bundler.compare(box / "old.o", box / "new.o")
    assert (difference.name, difference.kernels) == ("leaf(int)", ("by_table", "direct"))
    assert run_json(box, "diff old.o new.o", 1)["differences"][0]["kernels"] == ["by_table", "direct"]
    assert "reached by by_table, direct" in run(box, "diff old.o new.o --kernel dir", 1).stdout
    assert "is the same" in run(box, "diff old.o new.o --kernel apart").stdout
    assert "no kernel is called absent" in box.hipcc_error("diff old.o new.o --kernel absent")


def test_diff_follows_calls_from_one_module_to_another(box):
    leaf = "__device__ int leaf(int x) { return x * FACTOR; }"
    user = "__device__ int leaf(int); KERNEL(k) { *out = leaf(*out); }"
    box.compile(RDC, user=user, old=leaf.replace("FACTOR", "77"), new=leaf.replace("FACTOR", "99"))
    for name in ("old", "new"):
        box.run(f"ar qc {name}.a user.o {name}.o")
    assert [(each.name, each.kernels) for each in bundler.compare(box / "old.a", box / "new.a")] == [
        ("leaf(int)", ("k",))
    ]
    assert "no machine code yet" in box.hipcc_error("diff old.a new.a --kernel k --disassemble")


@on_every_generation
def test_moved_addresses_and_renumbered_labels_are_no_difference(box, processor):
    source = f"""
        __device__ int data[4];
        {CALLED} int leaf(int x) {{ asm volatile("s_sleep SLEEP"); return x; }}
        KERNEL(k) {{
          asm volatile("FIRST");
          for (int i = 0; i < 3; i++) while (((volatile int *)out)[i]) out[9] = leaf(data[i]);
        }}"""
    old = source.replace("SLEEP", "1").replace("FIRST", "")
    new = source.replace("SLEEP", "2").replace("FIRST", r"s_cbranch_scc0 1\ns_sleep 3\ns_sleep 4")
    build(box, processor, old=old, new=f"KERNEL(ahead) {{ *out = 1; }} {new}")
    found = run_json(box, "diff old.o new.o --kernel k --disassemble", 1)["differences"]
    changed = {each["name"]: [" ".join(n.split()) for n in each["instructions"] if n[0] in "+-"] for each in found}
    assert changed == {
        "k": ["+ s_cbranch_scc0 L0", "+ s_sleep 3", "+L0:", "+ s_sleep 4"],
        "leaf(int)": ["- s_sleep 1", "+ s_sleep 2"],
    }


def test_diff_shows_a_branch_that_leads_elsewhere_and_a_kernel_with_new_parameters(box):
    body = r'{ asm volatile("s_cbranch_scc0 1\ns_cbranch_scc1 1\ns_sleep 1\ns_sleep 2\ns_branch BACK"); }'
    old, new = f"__global__ void k() {body}".replace("BACK", "-2"), f"__global__ void k() {body}".replace("BACK", "-3")
    build(box, "gfx90a", old=old, new=new, wider=new.replace("k()", "k(int)"))
    for name in ("new", "wider"):
        shown = run(box, f"diff old.o {name}.o --kernel k --disassemble", 1).stdout
        assert re.findall(r"(?m)^([-+]) +(.*)", shown) == [("-", "s_branch L1"), ("+", "s_branch L0")]


def test_diff_of_an_unrolled_loop_shows_only_what_changed(box):
    same = r".rept 300\ns_nop 0\n.endr"
    source = rf'KERNEL(k) {{ asm volatile("{same}\ns_sleep N\n{same}\ns_setprio N\n{same}"); }}'
    build(box, "gfx90a", old=source.replace(" N", " 1"), new=source.replace(" N", " 2"))
    (difference,) = bundler.compare(box / "old.o", box / "new.o", kernel="k", disassemble=True)
    assert "".join(line[0] for line in difference.instructions) == "@   -+   " * 2
    assert difference.instructions[0] == "@@ -298,7 +298,7 @@"


@on_toolchains(ROCM_7)
def test_commands_of_the_manual_print_what_it_shows(box):
    """But for numbers and single instructions, which change with the compiler's release."""

    def shape(text):
        kept = (line for line in text.splitlines() if not re.match(r"[-+ ] *(\w+_\w+|L\d)|\.\.\.|@@", line))
        return [re.sub(r"\d+", "0", line).split() for line in kept if line.strip()]

    manual = (REPOSITORY / "docs/kernels.md").read_text()
    box.write("relax.hip", re.search(r"(?s)```cpp\n(.*?)```", manual)[1])
    sessions = "".join(re.findall(r"(?s)```console\n(.*?)```", manual))
    steps = re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n|\n)*)", sessions)
    assert len(steps) > 8
    for command, shown in steps:
        program, *arguments = shlex.split(command)
        result = box.hipcc(arguments, check=False) if program == "hipcc-py" else box.run([program, *arguments])
        printed = shape(result.stdout + result.stderr)
        assert [line for line in shape(shown) if line not in printed] == [], command
