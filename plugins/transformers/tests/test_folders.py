from qlego_core.data.reading import read
from qlego_core.data.spec import DataSpec


def test_posts_need_no_ending(tmp_path):
    for number in range(6):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        (folder / f"{7100 + number}").write_text(f"From: a reader\n\nPost {number}")
    corpus = read(DataSpec(data=str(tmp_path)), 0)
    assert (corpus.kind, len(corpus), corpus.labels) == ("text", 6, ("a", "b"))
