"""The evaluations that a run keeps, and its report shows."""

from tests.support import QUICK, qlego, write_blobs


def test_each_evaluation_is_kept_once_and_a_damaged_one_is_left_out(tmp_path):
    data, run = write_blobs(tmp_path / "blobs.npz"), tmp_path / "run"
    qlego("assemble", "--data", data, *QUICK, "--epochs", 1, "--out", run)
    qlego("evaluate", run, "--shots", 77)
    (first,) = (run / "evaluations").iterdir()
    for _ in range(2):
        qlego("evaluate", run, "--shots", "auto")
    assert len(list((run / "evaluations").iterdir())) == 2
    page = (run / "report.html").read_text()
    assert page.count("backend=sim, shots=77") == page.count("backend=sim, shots=auto") == 1
    first.write_text("{")
    assert "is damaged" in qlego("evaluate", run, "--shots", "auto").stderr
    assert "shots=77" not in (run / "report.html").read_text()
