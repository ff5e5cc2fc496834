"""Text and audio as users have them, from the files to a prediction."""

import csv
import json
import pickle
from importlib.metadata import entry_points

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from qlego_core import LegoClassifier, QlegoError, load
from qlego_transformers.files import read_audio

SMALL = ["--head", "reupload", "--qubits", 3, "--layers", 1, "--lr", 0.1, "--epochs", 8]
THINGS = ["card", "transfer", "refund", "payment", "top-up", "statement", "PIN", "deposit"] * 2
TEXTS = [
    f"{'My' if n < 8 else 'The new'} {thing} {how}"
    for n, thing in enumerate(THINGS)
    for how in ("has still not arrived, why is it late?", "works wonderfully, thanks so much!")
]
MOODS = ["late", "glad"] * 16


def qlego(*words):
    main = entry_points(group="console_scripts")["qlego"].load()
    result = CliRunner().invoke(main, [str(word) for word in words])
    assert result.exit_code == 0, result.output
    return result


def predictions(run, data, out):
    qlego("predict", run, data, "--out", out)
    return [row["prediction"] for row in csv.DictReader(out.read_text().splitlines())]


def test_texts_train_from_json_lines_and_mistakes_are_shown_as_text(tmp_path):
    def lines(name, texts, moods):
        rows = [
            {"stars": n, "body": t, "label": m}
            for n, (t, m) in enumerate(zip(texts, moods, strict=True))
        ]
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / name

    odd = "<b>Thanks</b> & it works wonderfully!"
    data = ["--data", lines("a.jsonl", TEXTS, MOODS), "--text-column", "body"]
    data += [
        "--test-data",
        lines("b.jsonl", [odd, "Still not here", "Works well"], ["late", "late", "glad"]),
    ]
    run = tmp_path / "run"
    summary = json.loads(qlego("assemble", *data, *SMALL, "--out", run, "--json").stdout)
    assert summary["blocks"]["feature"] == "minilm"
    assert "&lt;b&gt;Thanks&lt;/b&gt; &amp; it" in (run / "report.html").read_text()
    assert predictions(run, tmp_path / "a.jsonl", tmp_path / "out.csv") == MOODS
    for name, text in (("a", TEXTS[0]), ("b", f"\ufeff{TEXTS[1]}\r\n")):
        (tmp_path / "notes").mkdir(exist_ok=True)
        (tmp_path / f"notes/{name}.txt").write_text(text, encoding="utf-8")
    assert predictions(run, tmp_path / "notes", tmp_path / "all.csv") == MOODS[:2]
    assert predictions(run, tmp_path / "notes/b.txt", tmp_path / "one.csv") == ["glad"]
    assert load(run).predict(TEXTS[0]).tolist() == ["late"]


def test_fit_takes_strings_and_its_model_pickles():
    model = LegoClassifier(head="reupload", qubits=3, layers=1, lr=0.1, epochs=8).fit(TEXTS, MOODS)
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS[:4]).tolist() == MOODS[:4]


def sound(kind, rate, random):
    time = np.arange(int(rate * random.uniform(0.3, 0.9))) / rate
    hum = np.sin(2 * np.pi * random.uniform(200, 300) * time)
    return 0.3 * hum if kind == "hum" else random.uniform(-0.3, 0.3, len(time))


@pytest.mark.usefixtures("no_report")
def test_clips_of_any_format_rate_and_channels_train_and_a_damaged_one_is_named(tmp_path):
    random, run = np.random.default_rng(0), tmp_path / "run"
    forms = [("wav", 8000, 1), ("flac", 44100, 2), ("ogg", 22050, 1), ("MP3", 48000, 2)] * 3
    for kind in ("hiss", "hum"):
        (folder := tmp_path / "clips" / kind).mkdir(parents=True)
        for n, (ending, rate, channels) in enumerate(forms):
            wave = np.tile(sound(kind, rate, random)[:, None], channels)
            soundfile.write(folder / f"{n}.{ending}", wave, rate)
            (folder / f"{n}.txt").write_text("A transcript.")
    (folder / "torn.wav").write_bytes((folder / "0.wav").read_bytes()[:30])
    linear = ["--head", "linear", "--qubits", 2, "--lr", 0.1]
    result = qlego("assemble", "--data", folder.parent, *linear, "--out", run, "--json")
    summary = json.loads(result.stdout)
    assert (summary["blocks"]["feature"], summary["test"]["accuracy"]) == ("whisper", 1)
    assert any("torn.wav is damaged" in text for text in summary["warnings"])
    model, fresh = load(run), [(sound(kind, 16000, random), 16000) for kind in ("hum", "hiss")]
    assert model.predict(fresh).tolist() == ["hum", "hiss"]
    assert model.predict([folder / "1.flac"]).tolist() == ["hum"]
    refit = LegoClassifier(feature="whisper", head="linear", qubits=2, lr=0.1).fit(
        fresh * 3, [1, 0] * 3
    )
    assert refit.predict(fresh).tolist() == [1, 0]


@pytest.mark.parametrize("ending", ["wav", "aiff"])
def test_a_clip_that_is_cut_short_is_damaged(tmp_path, ending):
    soundfile.write(path := tmp_path / f"clip.{ending}", np.zeros(4000), 8000)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(QlegoError, match="cut short"):
        read_audio(path, None)


def test_a_long_file_is_read_whole(tmp_path):
    soundfile.write(path := tmp_path / "clip.wav", np.zeros(200_000), 1000)
    assert len(read_audio(path, None)[0]) == 200_000


def test_a_clip_that_was_written_to_a_pipe_is_whole(tmp_path):
    soundfile.write(path := tmp_path / "clip.wav", np.zeros(4000), 8000)
    whole, unknown = path.read_bytes(), b"\xff" * 4
    path.write_bytes(whole[:4] + unknown + whole[8:40] + unknown + whole[44:])
    assert len(read_audio(path, None)[0]) == 4000


@pytest.mark.parametrize(
    ("samples", "head", "qubits"),
    [(40, "linear", 8), (300, "linear", 32), (1000, "linear", 64), (1000, "reupload", 8)],
)
def test_the_default_width_for_text_grows_with_the_samples(samples, head, qubits, tmp_path):
    rows = "".join(f"It is card number {n} that was lost,{n % 2}\n" for n in range(samples))
    (tmp_path / "texts.csv").write_text("text,label\n" + rows)
    dry = ["--data", tmp_path / "texts.csv", "--head", head, "--dry-run", "--json"]
    assert json.loads(qlego("assemble", *dry).stdout)["qubits"] == qubits
