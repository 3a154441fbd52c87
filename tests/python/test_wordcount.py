"""The Python WordCount example, against a count made without Beam."""

from pathlib import Path

from support import succeed

ROOT = Path(__file__).parents[2]


def test_wordcount(server, python, tmp_path):
    (tmp_path / "a.txt").write_text(
        "The cat's hat, THE 'cat' and the cats'.\n\nrock'n'roll x2y snake_case a''b\n" * 500
    )
    (tmp_path / "b.txt").write_text("Été été ½ m² 東京 the", encoding="utf-8")
    (tmp_path / "empty.txt").touch()
    (tmp_path / "other.md").write_text("unread")

    example = ROOT / "examples/python/wordcount.py"
    succeed(python(example, *server.flags(), "--input=*.txt", "--output=counts", cwd=tmp_path))

    once_a_repeat = "cat's hat cat and cats rock'n'roll x y snake case a b"
    expected = dict.fromkeys(once_a_repeat.split(), 500) | {
        "the": 1501,
        "été": 2,
        "m": 1,
        "東京": 1,
    }
    lines = (tmp_path / "counts").read_text(encoding="utf-8").splitlines()
    assert sorted(lines) == sorted(f"{word}: {count}" for word, count in expected.items())
    assert server.state("wordcount") == "DONE"
