"""Tiny models with random weights, in folders as `save_pretrained` writes them."""

import pytest
import torch
import transformers as hf

SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}
WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] the card was late again my train is on time".split()  # noqa: SIM905


def words():
    return hf.BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)})


def pictures():
    return hf.ViTImageProcessor(size={"height": 16, "width": 16})


def clip():
    text = SIZES | {"vocab_size": 20, "eos_token_id": 3, "bos_token_id": 2, "pad_token_id": 0}
    vision = SIZES | {"image_size": 16, "patch_size": 8}
    return hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=vision, projection_dim=6))


MODELS = {
    "bert": lambda: [
        hf.BertModel(hf.BertConfig(**SIZES, vocab_size=20, max_position_embeddings=24)),
        words(),
    ],
    "t5": lambda: [
        hf.T5EncoderModel(hf.T5Config(vocab_size=20, d_model=16, d_kv=4, d_ff=8, num_layers=1)),
        words(),
    ],
    "wav2vec2": lambda: [
        hf.Wav2Vec2Model(hf.Wav2Vec2Config(**SIZES, conv_dim=[4] * 7)),
        hf.Wav2Vec2FeatureExtractor(),
    ],
    "vit": lambda: [
        hf.ViTForImageClassification(hf.ViTConfig(**SIZES, image_size=16, patch_size=8)),
        pictures(),
    ],
    "clip": lambda: [clip(), words(), pictures()],
}


@pytest.fixture
def tiny(tmp_path):
    def save(name):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            for piece in MODELS[name]():
                piece.save_pretrained(tmp_path / name)
        return tmp_path / name

    return save
