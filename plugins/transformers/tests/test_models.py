"""Features against the libraries' own, and what a run keeps of a model."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from qlego_core import BlockState, Dataset, FitContext, LegoClassifier, QlegoError
from qlego_core.conformance import check_block
from qlego_transformers.block import Pretrained
from qlego_transformers.files import as_clip

TEXTS = ["the card was late", "  Où est   ma carte ? 💳", "", "my train is on time " * 70, "again"]
SHORT = [text for text in TEXTS if len(text) < 50]
RANDOM = np.random.default_rng(0)
CLIPS = [(RANDOM.normal(0, 0.1, n), rate) for n, rate in [(300, 8000), (9000, 8000), (9000, 44100)]]
IMAGES = RANDOM.integers(0, 256, (5, 3, 16, 16)).astype(np.float32)
CONTEXT = FitContext(width=4, seed=0)


def dataset(kind, samples):
    return Dataset(kind=kind, x=samples if kind == "image" else np.fromiter(samples, object))


def fitted(kind, samples, model=None, **options):
    block = Pretrained(model and str(model), **options)
    block.fit(dataset(kind, samples), CONTEXT)
    return block


def features(kind, samples, model=None, **options):
    return fitted(kind, samples, model, **options).transform(dataset(kind, samples).x)


def test_minilm_gives_what_sentence_transformers_does_and_its_mean_over_windows():
    library = pytest.importorskip("sentence_transformers")
    model = library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    halves = ["my train is on time " * 40, "the card was late again " * 40]
    mean = model.encode(halves).mean(axis=0)
    expected = [*model.encode(SHORT), mean / np.linalg.norm(mean)]
    np.testing.assert_allclose(features("text", [*SHORT, "".join(halves)]), expected, atol=1e-5)


def test_a_verdict_at_the_end_of_a_long_text_is_learnt():
    words = ["the", "report", "was", "filed", "and", "committee", "met", "before", "lunch"]
    endings = ["Verdict: terrible, we hated it. ", "Verdict: wonderful, we loved it. "]
    y = np.arange(16) % 2
    texts = [" ".join(RANDOM.choice(words, 260)) + ". " + endings[k] * 12 for k in y]
    model = LegoClassifier(feature="minilm", head="linear", qubits=2, lr=0.1).fit(texts[:8], y[:8])
    assert model.score(texts[8:], y[8:]) == 1


@pytest.mark.parametrize("name", ["bert", "t5"])
def test_a_prompt_starts_every_window_and_is_kept(tiny, name):
    folder = tiny(name)
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 7}')
    windows = features("text", ["my card the train was", "my card late on time"], folder)
    block = fitted("text", TEXTS, folder, prompt="my card")
    (restored := Pretrained()).restore(block.state())
    found = restored.transform(dataset("text", ["the train was late on time", "the train was"]).x)
    np.testing.assert_allclose(found, [windows.mean(axis=0), windows[0]], atol=1e-5)
    with pytest.raises(QlegoError, match="prompt fills all 7 tokens"):
        features("text", TEXTS, folder, prompt="my card was late again")
    with pytest.raises(QlegoError, match="is for text"):
        fitted("audio", CLIPS, folder, prompt="query:")


@pytest.mark.parametrize(
    "mode", ["cls", "max", "weightedmean", "lasttoken", "mean_sqrt_len_tokens"]
)
def test_pooling_length_prompt_and_dense_layers_follow_the_model(tiny, tmp_path, mode):
    library = pytest.importorskip("sentence_transformers")
    parts = library.sentence_transformer.modules
    body = parts.Transformer(str(tiny("bert")), max_seq_length=12)
    modules = [body, parts.Pooling(16, pooling_mode=mode), parts.Dense(16, 5)]
    prompt = {"prompts": {"ask": "my card "}, "default_prompt_name": "ask"}
    model = library.SentenceTransformer(modules=modules, **prompt)
    model.save(str(tmp_path / "own"), create_model_card=False)
    found = features("text", SHORT, tmp_path / "own")
    np.testing.assert_allclose(found, model.encode(SHORT), atol=1e-5)


def test_whisper_at_its_full_length_is_the_librarys_encoder():
    wave = RANDOM.normal(0, 0.1, 30 * 16000).astype(np.float32)
    block, data = fitted("audio", CLIPS), dataset("audio", [(wave, 16000), *CLIPS])
    found = block.transform(data.x)
    spectrum = hf.AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")(
        wave, sampling_rate=16000, return_tensors="pt"
    )
    with torch.no_grad():
        states = hf.WhisperModel.from_pretrained("openai/whisper-tiny").encoder(**spectrum)[0]
    np.testing.assert_allclose(found[0], states[0].mean(0), atol=1e-4)
    np.testing.assert_allclose(block.transform(data.x[3:]), found[3:], atol=1e-4)


def test_a_long_clip_is_the_mean_of_its_windows(tiny):
    block, wave = fitted("audio", CLIPS, tiny("wav2vec2")), RANDOM.normal(0, 0.1, 32 * 16000)
    wave[len(wave) // 2 :] = np.sin(np.arange(len(wave) // 2))
    whole, *halves = block.transform(
        dataset("audio", [(each, 16000) for each in (wave, *np.split(wave, 2))]).x
    )
    np.testing.assert_allclose(whole, np.mean(halves, axis=0), atol=1e-5)


def test_a_sound_gives_the_same_features_at_any_rate(tiny):
    def chord(rate):
        time = np.arange(rate // 2) / rate
        return np.hanning(len(time)) * (np.sin(2000 * time) + np.sin(7000 * time)) / 2, rate

    found = features("audio", [chord(16000), chord(8000), chord(44100), CLIPS[1]], tiny("wav2vec2"))
    near, far = np.abs(found[1:3] - found[0]).max(), np.abs(found[3] - found[0]).max()
    assert near < far / 50


def test_whole_numbers_and_channels_become_one_float_channel():
    stereo = np.array([[16384, 0], [-32768, -32768], [0, 0]], np.int16)
    for wave in (stereo, stereo.T, np.array([160, 0, 128], np.uint8)):
        assert as_clip((wave, 8000))[0].tolist() == [0.25, -1, 0]
    with pytest.raises(QlegoError, match=r"\(waveform, rate\)"):
        as_clip(np.zeros(100))


def test_a_picture_gets_the_models_own_preparation_and_class_token(tiny):
    folder = tiny("vit")
    pictures = list(IMAGES.astype(np.uint8).transpose(0, 2, 3, 1))
    inputs = hf.AutoImageProcessor.from_pretrained(folder)(pictures, return_tensors="pt")
    with torch.no_grad():
        expected = hf.ViTForImageClassification.from_pretrained(folder).vit(**inputs)[0][:, 0]
    np.testing.assert_allclose(features("image", IMAGES, folder), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("bert", "text"), ("t5", "text"), ("clip", "text"), ("clip", "image"), ("wav2vec2", "audio")],
)
def test_each_family_conforms(tiny, name, kind):
    samples = {"text": TEXTS, "audio": CLIPS, "image": IMAGES}[kind]
    options = {"feature.model": str(tiny(name))}
    check_block("transformers", options=options, data=dataset(kind, samples))


def test_a_folders_model_is_kept_whole_and_a_changed_one_is_refused(tiny):
    block, x = fitted("text", TEXTS, folder := tiny("bert")), dataset("text", TEXTS).x
    state, expected = block.state(), block.transform(x)
    shutil.rmtree(folder)
    (restored := Pretrained()).restore(state)
    np.testing.assert_array_equal(restored.transform(x), expected)
    for name, cause in (("vocab.txt", "aren't those"), ("../vocab.txt", "damaged")):
        with pytest.raises(QlegoError, match=cause):
            restored.restore(BlockState({**state.arrays, name: np.ones(1, np.uint8)}, state.meta))


def test_a_model_that_cant_serve_is_refused_with_the_cause(tiny, tmp_path):
    folder = tiny("bert")
    with pytest.raises(QlegoError, match="doesn't take audio"):
        fitted("audio", CLIPS, folder)
    weights = load_file(folder / "model.safetensors")
    save_file({k: v for k, v in weights.items() if "query" not in k}, folder / "model.safetensors")
    with pytest.raises(QlegoError, match="lacks 2 weights"):
        fitted("text", TEXTS, folder)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    with pytest.raises(QlegoError, match="code of its own"):
        fitted("text", TEXTS, folder)
    assert not (tmp_path / "ran").exists()
