"""Text and audio for qlego, and pre-trained transformers as its feature blocks."""

from qlego_core import BlockInfo, Option, ReaderInfo, hookimpl

_MODEL = Option(
    "model", str, None, "A name on Hugging Face's hub, or a folder (default: by the kind of data)"
)
_POOLING = Option(
    "pooling",
    str,
    None,
    "From tokens, frames or patches to one vector (default: the model's own)",
    choices=("mean", "max", "first", "last"),
)
_PROMPT = Option(
    "prompt", str, None, "Put before each text, such as E5's 'query:' (default: the model's own)"
)
_OPTIONS = {
    "minilm": (_POOLING, _PROMPT),
    "whisper": (_POOLING,),
    "transformers": (_MODEL, _POOLING, _PROMPT),
}


@hookimpl
def qlego_feature_blocks() -> list[BlockInfo]:
    blocks = [
        ("minilm", "Sentence embeddings by all-MiniLM-L6-v2: 384 features", ("text",)),
        ("whisper", "The encoder of whisper-tiny: 384 features", ("audio",)),
        (
            "transformers",
            "Any pre-trained text, audio or vision model, by name or folder",
            ("text", "audio", "image"),
        ),
    ]
    return [
        BlockInfo(
            name=name,
            summary=summary,
            target="qlego_transformers.block:Pretrained",
            api_version=1,
            options=_OPTIONS[name],
            inputs=inputs,
            requires=("transformers",),
        )
        for name, summary, inputs in blocks
    ]


@hookimpl
def qlego_data() -> list[ReaderInfo]:
    # Audio first, so that clips beat their transcripts in a folder that holds both.
    endings = {"audio": ".wav .flac .ogg .oga .opus .mp3 .aif .aiff .au", "text": ".txt"}
    return [
        ReaderInfo(
            name=kind,
            target=f"qlego_transformers.files:read_{kind}",
            api_version=1,
            endings=tuple(taken.split()),
            kind=kind,
            one_sample=True,
        )
        for kind, taken in endings.items()
    ]
