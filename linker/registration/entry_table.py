"""Writes the constructor that objects of the new offload driver lack.

Upstream's walks the whole section of records, so it cannot share a program with a second device link. Ours lists its
records by symbol, and finds the fat binary as a classic unit does, so that both kinds end up in one module.
"""

from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.host.offload_entries import ENTRY_PREFIX, LAST_LLVM_WITH_OLD_RECORDS, OLD_SECTION
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.inputs.unit_symbols import FAT_BINARY, HANDLE, MANAGED_POINTER
from hipcc_py.linker.interface.errors import LinkError, report

_CONSTRUCTOR = """
typedef unsigned long long u64;
struct old_record { void *address; char *name; u64 size; unsigned flags; int data; } __attribute__((packed));
struct record { u64 zero; unsigned short version, kind; unsigned flags; void *address; char *name; u64 size, data;
                void *pointer; };
enum { GLOBAL, MANAGED, SURFACE, TEXTURE, KIND = 7, EXTERN = 8, CONSTANT = 16, NORMALIZED = 32 };

void *__hipRegisterFatBinary(const void *);
void __hipUnregisterFatBinary(void *);
void __hipRegisterFunction(void *, void *, char *, char *, int, void *, void *, void *, void *, void *);
void __hipRegisterVar(void *, void *, char *, char *, int, u64, int, int);
void __hipRegisterManagedVar(void *, void *, void *, char *, u64, unsigned);
void __hipRegisterSurface(void *, void *, char *, char *, int, int);
void __hipRegisterTexture(void *, void *, char *, char *, int, int, int);
int atexit(void (*)(void));

__attribute__((section(".hipFatBinSegment"), aligned(8)))
static struct { unsigned magic, version; const void *bundle, *unused; } wrapper = {0x48495046, 1, fat_binary, 0};

static void register_one(const struct record *r) {
  int is_extern = !!(r->flags & EXTERN);
  if (!r->size)
    __hipRegisterFunction(handle, r->address, r->name, r->name, -1, 0, 0, 0, 0, 0);
  else if ((r->flags & KIND) == GLOBAL)
    __hipRegisterVar(handle, r->address, r->name, r->name, is_extern, r->size, !!(r->flags & CONSTANT), 0);
  else if ((r->flags & KIND) == MANAGED)
    __hipRegisterManagedVar(handle, r->pointer, r->address, r->name, r->size, r->data);
  else if ((r->flags & KIND) == SURFACE)
    __hipRegisterSurface(handle, r->address, r->name, r->name, r->data, is_extern);
  else if ((r->flags & KIND) == TEXTURE)
    __hipRegisterTexture(handle, r->address, r->name, r->name, r->data, !!(r->flags & NORMALIZED), is_extern);
}

static void unregister_all(void) {
  if (handle)
    __hipUnregisterFatBinary(handle);
  handle = 0;
}

/* Early, as upstream's is: the program's own constructors may launch kernels. */
__attribute__((constructor(101))) static void register_all(void) {
  if (!handle)
    handle = __hipRegisterFatBinary(&wrapper);
  for (u64 row = 0; row < sizeof table / sizeof *table; ++row) {
    const struct old_record *old = table[row].record;
    struct record converted = {0, 0, 0, old->flags, old->address, old->name, old->size, old->data, table[row].pointer};
    register_one(old->address ? &converted : table[row].record);
  }
  atexit(unregister_all);
}
"""


def constructor_source(files: Sequence[InputFile], link_id: str) -> str | None:
    """C that registers these files' records with the fat binary `link_id`; None if they have no records."""
    pointers = dict(row for file in files for row in _rows(file))
    if not pointers:
        return None
    lines = [
        '#define HIDDEN __attribute__((visibility("hidden")))',
        f"extern HIDDEN const char fat_binary[] {_label(f'{FAT_BINARY}_{link_id}')};",
        f"extern HIDDEN void *handle {_label(f'{HANDLE}_{link_id}')};",
    ]
    rows = []
    for number, (name, pointer) in enumerate(pointers.items()):
        lines.append(f"extern HIDDEN const char record{number}[] {_label(ENTRY_PREFIX + name)};")
        if pointer:
            lines.append(f"extern char pointer{number}[] {_label(pointer)};")
        rows.append(f"{{record{number}, {f'pointer{number}' if pointer else 0}}},")
    table = ["static const struct { const void *record; void *pointer; } table[] = {", *rows, "};"]
    return "\n".join([*lines, *table, _CONSTRUCTOR])


def _rows(file: InputFile) -> Iterator[tuple[str, str | None]]:
    """Each record's name and, for a managed variable whose record lacks it, the symbol of its host pointer."""
    if not file.table_entries:
        return
    with file.open() as contents:
        defined, undefined = contents.host_symbols.defined, contents.host_symbols.undefined
        if contents.elf:
            is_old = contents.elf.section(OLD_SECTION) is not None
        else:
            is_old = (bitcode.read_llvm_major(contents.host) or 0) <= LAST_LLVM_WITH_OLD_RECORDS
    on_device = file.device_definitions()
    for name, _ in file.table_entries:
        if name in undefined:  # an extern managed variable, which the unit that defines it registers
            continue
        if not is_old or f"{name}.managed" not in on_device:
            yield name, None
        elif pointer := next((each for each in (name, MANAGED_POINTER + name) if each in defined), None):
            yield name, pointer
        else:
            summary = "clang 19's new offload driver left no way to register this static managed variable:"
            cure = "Drop the `static`, or compile the file with hipcc-py and without -flto, or with a newer clang."
            raise LinkError(report(summary, [f"{file.name}: {demangle(name)}"], cure))


def _label(symbol: str) -> str:
    escaped = "".join(chr(byte) if bytes([byte]).isalnum() else f"\\{byte:03o}" for byte in encode(symbol))
    return f'__asm__("{escaped}")'
