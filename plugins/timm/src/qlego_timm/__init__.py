"""Pre-trained image backbones as qlego feature blocks."""

from qlego_core import BlockInfo, Option, hookimpl

MIN_SIZE, MAX_SIZE = 32, 1024

_MODEL = Option("model", str, "resnet18.a1_in1k", "A name from timm.list_pretrained()")
_SHARED = (
    Option("weights", str, None, "A .safetensors or .pth file to use in place of the hub's"),
    Option(
        "size",
        int,
        None,
        "Pixels a side that images are resized to (default: their own, from 96 to the model's)",
        minimum=MIN_SIZE,
        maximum=MAX_SIZE,
    ),
    Option(
        "scaling",
        str,
        "auto",
        "Standardise each image, or map the training images' range to black and white",
        choices=("auto", "image", "range"),
    ),
    Option("device", str, "cpu", "Where the network runs: cpu, cuda, cuda:1, mps", local=True),
)


@hookimpl
def qlego_feature_blocks() -> list[BlockInfo]:
    blocks = [
        ("resnet18", "ResNet18 with its ImageNet weights: 512 features", "ResNet18", _SHARED),
        ("resnet50", "ResNet50 with its ImageNet weights: 2,048 features", "ResNet50", _SHARED),
        ("timm", "Any pre-trained timm model, by name", "Backbone", (_MODEL, *_SHARED)),
    ]
    return [
        BlockInfo(
            name=name,
            summary=summary,
            target=f"qlego_timm.block:{target}",
            api_version=1,
            options=options,
            inputs=("image",),
            requires=("timm",),
        )
        for name, summary, target, options in blocks
    ]
