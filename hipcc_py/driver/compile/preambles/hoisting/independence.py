"""Tells whether a project's declarations and the listed headers that follow them are independent.

Clang is given the project's text twice, in two namespaces: once where it stands, and once after all the headers. If the
two syntax trees are equal, the text does not care for the headers. And the headers do not care for it, if they mention
no name that it declares.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.binary import words_in

from .stretches import Stretch, compilable

_NAMESPACE = b"__hipcc_py_"
DUMP = ("-ast-dump", f"-ast-dump-filter={_NAMESPACE.decode()}", "-ferror-limit", "0")

_ADDRESS = re.compile(rb" 0x[0-9a-f]+")
_DECLARATION = re.compile(rb"\n([| ]*)[|`]-(\w+)Decl (0x[0-9a-f]+)(.*)")
_REFERENCE = re.compile(rb"-(?:DeclRef|UnresolvedLookup)Expr 0x[0-9a-f]+(.*)")
_NAME = re.compile(rb"(?:> (?:\S+:\d+|<invalid sloc>))((?: [^ ']+)*)")
_TABLE = re.compile(rb"\{[\s\d][\s,\dxa-f.+-]{200,}\}")  # its tree would be most of the dump
_DIAGNOSTIC = re.compile(rb"(?m)^.*: (?:warning|error): .*")
_PLAIN = frozenset(
    b"Typedef TypeAlias TypeAliasTemplate CXXRecord ClassTemplate Function FunctionTemplate Var VarTemplate "
    b"Enum EnumConstant Namespace LinkageSpec StaticAssert Empty".split()
)
_ALWAYS_NAMED = (b"Function", b"FunctionTemplate", b"Var", b"Typedef", b"TypeAlias", b"EnumConstant")
_NOT_NAMES = frozenset(b"used referenced implicit constexpr struct class union definition C++ nested".split())


def twice(wrapper: Stretch, stretches: Sequence[Stretch]) -> bytes:
    """The text for clang to dump."""
    in_place = [text for each in stretches for text in (_in_namespace(b"a", each.own), each.listed)]
    return compilable([b"", wrapper.listed, *in_place, *(_in_namespace(b"b", each.own) for each in stretches)])


def declared_names(stretches: Sequence[Stretch], dump: bytes) -> Iterator[set[bytes]]:
    """What each stretch declares, up to the first that is not independent."""
    trees = re.split(rb"Dumping %b[ab]:" % _NAMESPACE, dump)[1:]
    if len(trees) != 2 * len(stretches):
        return
    own = set(re.findall(rb"Decl (0x[0-9a-f]+)", dump))
    so_far: set[bytes] = set()
    for stretch, here, later in zip(stretches, trees, trees[len(stretches) :], strict=False):
        declarations = list(_at_file_scope(here))
        so_far |= (declared := {name for _, names in declarations for name in names})
        if not _PLAIN.issuperset(kind for kind, _ in declarations) or _meaning(here, own) != _meaning(later, own):
            return
        if not so_far.isdisjoint(words_in(re.sub(rb"\n#.*", b"", stretch.listed))):
            return
        yield declared


def warns_alike(stderr: bytes) -> bool:
    """Whether the two copies of the text drew the same warnings."""
    counts = Counter(_DIAGNOSTIC.findall(stderr.replace(_NAMESPACE + b"b", _NAMESPACE + b"a")))
    return not any(count % 2 for count in counts.values())


def _in_namespace(letter: bytes, own: bytes) -> bytes:
    # With C's linkage, a function of one copy would be that of the other.
    text = _TABLE.sub(lambda table: b"{0}" + b"\n" * table[0].count(b"\n"), own.replace(b'extern "C"', b'extern "C++"'))
    return b'# 1 "own"\nnamespace %b%b {%b\n# 1 "own"\n}' % (_NAMESPACE, letter, text)


def _meaning(tree: bytes, own: set[bytes]) -> tuple[bytes, list[bytes]]:
    """A tree's shape, and the addresses of what it uses of others: a device's overload looks like the host's."""
    lines = (line for line in _REFERENCE.findall(tree) if _NAMESPACE not in line)
    used = [address for line in lines for address in _ADDRESS.findall(line) if address[1:] not in own]
    return _ADDRESS.sub(b"", tree).replace(_NAMESPACE + b"b", _NAMESPACE + b"a").strip(), used


def _at_file_scope(tree: bytes) -> Iterator[tuple[bytes, set[bytes]]]:
    """The kind and the name of each declaration that other text can find."""
    visible_to = 0  # the depth to which declarations are at file scope
    for indent, kind, _, rest in _DECLARATION.findall(tree):
        depth = len(indent) // 2
        if depth <= visible_to:
            visible_to = depth + (kind == b"LinkageSpec" or (kind == b"Enum" and not re.search(rb" class \w", rest)))
        elif not rest.startswith(b" parent "):  # as a friend, or a struct that a member is the first to name
            continue
        # The name is the last word before the type. If it cannot be told, we take one that every header has.
        words = name[1].split() if (name := _NAME.search(rest)) else [b"void"]
        yield kind, set(words).difference(_NOT_NAMES).union(words[-1:] if kind in _ALWAYS_NAMED else ())
