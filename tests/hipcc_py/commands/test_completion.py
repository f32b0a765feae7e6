import pytest


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["repair"]),
        ("check --roc", ["--rocm", "--rocminfo"]),
        ("inspect lib", ["libk.so"]),
        ("cache c", ["clear"]),
    ],
)
def test_bash_completes(box, typed, offered):
    box.write("libk.so", "")
    box.write("completion.bash", box.hipcc("completion bash").stdout)
    words = f"COMP_WORDS=(hipcc-py {typed}); COMP_CWORD={len(typed.split())}"
    script = f'. ./completion.bash; {words}; _shtab_hipcc_py; echo "${{COMPREPLY[@]}}"'
    assert sorted(box.run(["bash", "-c", script]).stdout.split()) == offered
