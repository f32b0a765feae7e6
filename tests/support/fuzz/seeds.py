"""Small sound files of every kind that we parse, made by the real tools where there is one."""

import gzip
import tarfile
import zipfile
import zlib

import msgpack

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.host.relocatable import Relocatable
from hipcc_py.bundler.offload import compression
from tests.support import fat_binary, other_hosts
from tests.support.reports import ID, bundle_of
from tests.support.sandbox import GFX90A, RDC, TINY, Sandbox
from tests.support.toolchains import CLANG_19

SOURCE = "__device__ int counter; KERNEL(k) { *out = counter; } int main() { LAUNCH(k); }"
TEMPLATES = "template <int> __global__ void t(int *) {} void go() { LAUNCH(t<1>); LAUNCH(t<2>); }"
TEXTS = {
    "record.manifest": "lib/a.co,sha256=x,1\nlib/b.so,sha256=y,2\n",
    "md5.manifest": f"{'0' * 32}  lib/a.co\n{'0' * 32}  lib/b.so\n",
    "conda.manifest": '{"files": ["lib/a.co"], "paths": [{"_path": "lib/b.so", "sha256": "", "size_in_bytes": 1}]}',
    "gpu.rocminfo": "Agent 2\n  Name:  gfx90a\n  ISA 1\n    Name:  amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-\n",
    "old.rocminfo": "\x1b[37mName: gfx906\x1b[0m\nName: amdgcn-amd-amdhsa--gfx906+xnack+sram-ecc\n",
    "gpu.id": "gfx90a:sramecc+:xnack-",
    "entry.id": f"{ID}gfx10-3-generic",
    "words.rsp": '-c \'a b.hip\' "-DX=\\"y\\"" \\\r\n c\\ d @absent\n',
    "rule.d": "a.o: a.hip my\\ file.h \\\n  cost$$.h \\#.h\n\nmy\\ file.h:\n",
    "opening.h": '// a\n#ifndef A\n#define A\n/* b */ #include <map>\n#include "input"\n#if 1\n#endif\n#endif\n',
    "names.symbol": "_ZN3app5lightIfNS_4pairIS_IiiES1_EEEEvPT_.intern.1f2e",
    "make.flags": "sk -j2 --jobserver-auth=fifo:input\\ x --jobserver-fds=3,4 -- A=b",
    "hipcc.line": "-O2 -x hip a.cc -MF a.d -Xarch_gfx90a -g --offload-arch=gfx90a:xnack-,gfx906 -Wl,-z,now -lk -- -b.o",
    "linker.line": "-m elf_x86_64 -o prog crtbegin.o -L. --push-state -Bstatic -l:both.a --pop-state -Map=m plain.o",
    "linker.trace": "plain.o\n(both.a)rdc.o\nboth.a(plain.o)\ntrace: both.a(rdc.o)\n-lk (both.a)\nboth.a:\n",
    "prefix.marker": "hipcc-py prefix, format 1\nHIP_PATH=/usr\nROCM_PATH=/usr\n",
    "clang.log": "In file included from a.hip:1:\n./a.h:2:3: \x1b[1mwarning: \x1b[0mx\n  2 | y\n1 warning generated.\n",
}


def build_seeds(box: Sandbox) -> None:
    box.compile(f"{GFX90A} -fPIC", plain=SOURCE)
    box.compile(f"{GFX90A} -gline-tables-only", lines=SOURCE)
    box.compile("--offload-arch=gfx900 -mcode-object-version=2", old=SOURCE)
    box.compile(RDC, rdc=SOURCE + TEMPLATES)
    box.write("eager.c", "int first = 1, second = 2;")
    box.run([str(box.toolchain.clang_folder / "clang"), "-x", "c-header", "eager.c", "-o", "eager.pch"])
    box.compile(f"{RDC} -flto", lto=SOURCE)
    box.hipcc(f"{TINY} {RDC} -nogpulib --offload-new-driver -c rdc.hip -o new.o", CLANG_19.build_variables)
    box.hipcc(f"{TINY} {RDC} -nogpulib --offload-new-driver -flto -c rdc.hip -o new-lto.o", CLANG_19.build_variables)
    box.hipcc(f"{TINY} {GFX90A} -flto -c plain.hip -o plain-lto.o")
    clang = [str(box.toolchain.clang_folder / "clang"), "-x", "c", "-include", "stddef.h", "-c", "eager.c"]
    box.write("clang.plan", box.run([*clang, "-###", "-save-temps", "-lunused"]).stderr)
    box.run([*clang, "-fsyntax-only", "-Xclang", "-dependency-dot", "-Xclang", "includes.dot"])
    box.hipcc("plain.o -o plain.exe")
    box.hipcc("repair plain.exe --compress --rocm 6.3 -o packed.exe")
    box.run("ar rcs both.a plain.o rdc.o")
    box.run("ar rcsT names.thin plain.o both.a")
    box.run([str(CLANG_19.clang_folder / "llvm-ar"), "--format=bsd", "rcs", "bsd.a", "rdc.o"])
    for name in ("plain", "lines", "old"):
        (box / f"{name}.co").write_bytes(fat_binary.entries(box / f"{name}.o")[0].image)
    (box / "rdc.bc").write_bytes(Relocatable(map_file(str(box / "rdc.o"))).unlinked_code[0].payload)
    box.run([str(CLANG_19.clang_folder / "llvm-dis"), "rdc.bc"])
    new = elf.Elf(map_file(str(box / "new.o")))
    (box / "new.offload").write_bytes(new.contents(new.section(".llvm.offloading")))
    (box / "reference.kpack").write_bytes(msgpack.packb({"kernel_name": "k", "kpack_search_paths": ["a.kpack"]}))
    _bundles(box)
    _other_hosts(box)
    with zipfile.ZipFile(box / "plain.whl", "w") as wheel:
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            wheel.write(box / "2-zstd.ccob", f"p/{method}.hipfb", method)
    for name, mode in (("plain.tar", "w"), ("packed.tar", "w:gz")):
        with tarfile.open(box / name, mode) as package:
            package.add(box / "plain.co", "p/plain.co")
    box.hipcc("repair plain.exe --kpack archives -o moved")
    box.run("python3 -m zipfile -c kpack.zip moved archives")
    next((box / "archives").iterdir()).rename(box / "archive.kpack")
    (box / "archives").rmdir()
    box.write("data.s", '.section .rodata\n.incbin "plain.co"\n.incbin "2-zstd.ccob"')
    box.run("cc -c data.s -o data.embedded")
    (box / "known.json").write_text(box.hipcc("check plain.co --gpu gfx942 --json", check=False).stdout)
    for name, text in TEXTS.items():
        (box / name).write_text(text)


def _other_hosts(box: Sandbox) -> None:
    other_hosts.compile_host(box, "plain.hip", "plain.hipfb", "plain.obj", other_hosts.WINDOWS)
    other_hosts.link_dll(box, "plain.obj", "plain.dll")
    other_hosts.tool(box, "llvm-lib plain.obj /out:plain.lib")
    other_hosts.compile_host(box, "plain.hip", "plain.hipfb", "arm.host", "--target=aarch64-linux-gnu -O2")
    other_hosts.tool(box, "ld.lld -shared arm.host --pack-dyn-relocs=android -o packed.so")
    other_hosts.compile_spirv(box, "plain.spv", "k")
    (box / "plain.co.gz").write_bytes(gzip.compress((box / "plain.co").read_bytes()))
    (box / "index.zlib").write_bytes(zlib.compress(msgpack.packb({"solutions": [], "library": "TensileLibrary_a"})))


def _bundles(box: Sandbox) -> None:
    plain = bundle_of({"host-x86_64-unknown-linux-gnu-": b"", f"{ID}gfx90a": (box / "plain.co").read_bytes()})
    (box / "plain.hipfb").write_bytes(plain)
    for version, method in ((1, "zlib"), (2, "zstd"), (3, "zlib")):
        packed = compression.compress([plain], compression.Format(version, method))
        (box / f"{version}-{method}.ccob").write_bytes(b"".join(packed))
    box.hipcc(f"bundle -type=ii -targets={ID}gfx90a -input=plain.hip -output=plain.ii")
