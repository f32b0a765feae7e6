"""Makes seeded `-fgpu-rdc` programs of all that could mislead a split link."""

import random

# Each ends in, or holds, something that starts a token of LLVM's: a string, a name, a call or a comment.
ODD_NAMES = ("Desc", "c", "abc", "été", "dollar$c", "global", "define")
ODD_LABELS = ('q\\"c', "a@b", "semi;colon", "p%c", "call(", "two words")
ODD_TEXTS = ('c\\"@own', "@own(", "; @v0", "%x(", '\\"', "\\n}\\n")
HUNGRY = (
    "int a[24]; for (int i = 0; i < 24; i++) a[i] = ((volatile int *)p)[i]; for (int e : a) *(volatile int *)p = e;"
)
NOINLINE = "__attribute__((noinline))"


class _Program:
    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.count = self.draw.randrange(2, 5)
        self.row = f"app::{self.draw.choice(ODD_NAMES)}"
        self.label = self.draw.choice(ODD_LABELS)
        # Pointers, LDS and constructors tie much together, so most programs go without each.
        self.extras = {name for name in ("pointers", "lds", "constructors", "recursion") if self.chance(0.25)}

    def chance(self, odds):
        return self.draw.random() < odds

    def header(self):
        name = self.row.removeprefix("app::")
        lines = [
            f"namespace app {{ struct {name} {{ const char *text; int *slot; }}; }}",
            "inline __device__ int &counter() { static int c; return c; }",
            "template <int N> __device__ int scaled(int x) { static int last; return last += x * N; }",
            "template <class T> __global__ void everywhere(T *p) { *p = counter()++; }",
            "__device__ int hook(int *);",
            "struct Shape { __device__ virtual int area(int *p) { return *p + 3; } };",
        ]
        for n in range(self.count):
            lines.append(f"__device__ int f{n}(int *); extern __device__ int v{n};")
            lines.append(f"extern __device__ {self.row} rows{n}[]; extern __device__ int (*calls{n}[])(int *);")
        return lines

    def term(self, first_callee):
        other = self.draw.randrange(self.count)
        terms = [
            *("7", "p[*p]", "own += p[1]", "own", "labelled++", "fixed[*p & 3]", "hidden[*p].slot[0]++"),
            *(f"v{other}++", f"*rows{other}[*p].slot", f"rows{other}[*p].text[1]", f"(own = *p, v{other})"),
            *("counter()++", f"scaled<{other}>(*p)", "hook(p)", "helper(p)", f'"{self.draw.choice(ODD_TEXTS)}"[*p]'),
        ]
        if "recursion" in self.extras:
            terms += 2 * [f"(*p ? f{other}(p + 1) * 3 : 1)"]
        if first_callee < self.count:
            terms += 5 * [f"f{self.draw.randrange(first_callee, self.count)}(p + 1)"]
        if "pointers" in self.extras:
            terms += [f"calls{other}[*p](p)", "(*(Shape **)p)->area(p)", f"(*(void **)p = (void *)f{other}, 1)"]
        if "lds" in self.extras:
            terms += ["(tile[*p] = 1, tile[p[1]])", "dynamic[*p]++"]
        return self.draw.choice(terms)

    def unit(self, n):
        draw = self.draw
        attribute = draw.choice(["", "", "", NOINLINE, "__attribute__((weak))", "__attribute__((always_inline))"])
        slot = draw.choice(["&own", "&own", "&labelled", f"&v{draw.randrange(self.count)}", "nullptr"])
        text = draw.choice([*(f'"{text}"' for text in ODD_TEXTS), "nullptr"])
        lines = [
            *self.header(),
            f"__device__ int v{n} = {n};",
            "static __device__ int own;",
            f'static __device__ int labelled asm("{self.label}{n}");',
            f"static __device__ const int fixed[4] = {{{n}, 2, 3, 5}};",
            f"static __device__ {self.row} hidden[] = {{{{nullptr, &own}}, {{nullptr, &labelled}}}};",
            f"__device__ {self.row} rows{n}[] = {{{{{text}, {slot}}}, {{nullptr, nullptr}}}};",
            "static __attribute__((shared)) int tile[32]; extern __attribute__((shared)) int dynamic[];",
            f"static {draw.choice(['', NOINLINE])} __device__ int helper(int *p) {{ return own ^= *p; }}",
            f"{attribute} __device__ int f{n}(int *p) {{",
            f"  {HUNGRY if self.chance(0.2) else ''} return *p * {n + 2} + ({self.term(n + 1)}); }}",
        ]
        if n == 0 or self.chance(0.3):
            weak = "" if n == 1 else "__attribute__((weak))"
            lines.append(f"{weak} __device__ int hook(int *p) {{ return *p + {n} + {draw.choice(['own++', '1'])}; }}")
        if "pointers" in self.extras:
            lines.append(f"__device__ int (*calls{n}[])(int *) = {{f{draw.randrange(self.count)}, helper}};")
            lines.append(f"__device__ Shape shape{n};")
        if "constructors" in self.extras and self.chance(0.6):
            lines.append(f"__attribute__((constructor)) __device__ void start{n}() {{ own = {n}; }}")
        for kernel in range(draw.randrange(1, 4)):
            lines.append(
                f"__global__ void k{n}_{kernel}(int *p) {{ p[2] = ({self.term(0)}); p[3] = ({self.term(0)}); }}"
            )
        if self.chance(0.3):
            lines.append("template __global__ void everywhere(int *);")
        return "\n".join(lines)


def program(seed):
    """The sources of its units, by name."""
    made = _Program(seed)
    return {f"u{n}": made.unit(n) for n in range(made.count)}
