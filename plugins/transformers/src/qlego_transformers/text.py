"""Texts to vectors, as the model's own sentence-transformers settings say where it has them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from qlego_core import Dataset, QlegoError, setting
from qlego_transformers.hub import ModelFiles
from qlego_transformers.towers import Tower, chunks, in_order, pool

_TOKENS = 320  # in one pass: enough to keep a processor busy, and little of it padding
_USUAL_LENGTH = 512  # for a model that states none
# In the order in which they are joined: each mode's name, its older flag's, and ours.
_MODES = [
    ("cls", "cls_token", "first"),
    ("max", "max_tokens", "max"),
    ("mean", "mean_tokens", "mean"),
    ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", "root"),
    ("weightedmean", "weightedmean_tokens", "weighted"),
    ("lasttoken", "lasttoken", "last"),
]
_ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU)}


class Text(Tower):
    kind = "text"
    input_names = ("input_ids",)

    def __init__(self, files: ModelFiles, pooling: str | None, prompt: str | None) -> None:
        super().__init__(files, pooling)
        self.tokenizer = files.load(transformers.AutoTokenizer)
        own = files.settings("sentence_bert_config.json")
        self.lower = own.get("do_lower_case", False)
        self.length = own.get("max_seq_length") or self._longest()
        prompts = files.settings("config_sentence_transformers.json")
        self.prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")
        if prompt is not None:
            # The command line strips the space that ends a prompt such as "query: ".
            self.prompt = prompt if prompt[-1:].isspace() or not prompt else f"{prompt} "
        self.modes, self.after = ["mean"], nn.Sequential()
        for module in list(files.settings("modules.json"))[1:]:
            self._add(files, module["type"].rpartition(".")[2], module["path"])
        if pooling is not None:
            self.modes = [pooling] * len(self.modes)

    def features(self, x: NDArray[Any]) -> Tensor:
        windows = self._windows(x)
        tokens = [window for own in windows for window in own]
        groups = chunks(list(map(len, tokens)), _TOKENS)
        found = in_order(groups, [self._pass([tokens[row] for row in rows]) for rows in groups])
        if len(found) == len(x):
            return found
        pooled = self.over_windows(found, windows)
        # A mean of unit vectors is shorter the more they differ, which would mark the long texts.
        is_unit = len(self.after) > 0 and isinstance(self.after[-1], _Normalize)
        return nn.functional.normalize(pooled) if is_unit else pooled

    def cut(self, data: Dataset) -> tuple[list[int], str]:
        tokens = (ids for x in data.batches() for ids in self._tokenize(x)["input_ids"])
        rows = [row for row, ids in enumerate(tokens) if len(ids) > self.length]
        return rows, f"{self.length:,} tokens"

    def _tokenize(self, x: Iterable[str], **how: Any) -> Any:
        texts = [(self.prompt + text).strip() for text in x]
        texts = [text.lower() for text in texts] if self.lower else texts
        return self.tokenizer(texts, verbose=False, **how)

    def _windows(self, x: NDArray[Any]) -> list[list[list[int]]]:
        """Each text's tokens, in as many windows as they need."""
        cutting = {"truncation": True, "max_length": self.length} if self.truncates else {}
        found = self._tokenize(x, return_special_tokens_mask=True, **cutting)
        return [
            [ids or [self.tokenizer.eos_token_id or 0]]
            if len(ids) <= self.length
            else self._divided(ids, special)
            for ids, special in zip(found["input_ids"], found["special_tokens_mask"], strict=True)
        ]

    def _divided(self, ids: list[int], special: list[int]) -> list[list[int]]:
        """Every window has the prompt, and the special tokens that open and close a text."""
        prompt = self._tokenize([""], add_special_tokens=False)["input_ids"][0]
        start, end = special.index(0) + len(prompt), len(ids) - special[::-1].index(0)
        if (room := self.length - start - len(ids[end:])) < 1:
            raise QlegoError(
                f"The prompt fills all {self.length} tokens that the model takes. Shorten "
                f"{setting('feature.prompt')}."
            )
        pieces = np.array_split(ids[start:end], math.ceil((end - start) / room))
        return [[*ids[:start], *piece.tolist(), *ids[end:]] for piece in pieces]

    def _pass(self, tokens: list[list[int]]) -> Tensor:
        # Padded here, on the right: some tokenizers have no token for it, or shift the positions.
        rows, filler = list(map(torch.tensor, tokens)), self.tokenizer.pad_token_id or 0
        ids = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=filler)
        lengths = torch.tensor(list(map(len, tokens)))
        mask = (torch.arange(ids.shape[1]) < lengths[:, None]).long()
        inputs = {"input_ids": ids, "attention_mask": mask}
        if self.is_joint:
            return self.joint(inputs)
        states = self.network(**inputs).last_hidden_state
        pooled: Tensor = self.after(torch.cat([pool(states, lengths, m) for m in self.modes], 1))
        return pooled

    def _longest(self) -> int:
        config = self.network.config.get_text_config()
        positions = getattr(config, "max_position_embeddings", 0)
        # RoBERTa and its kin number their positions from after the padding's.
        table = getattr(getattr(self.network, "embeddings", None), "position_embeddings", None)
        if (skipped := getattr(table, "padding_idx", None)) is not None:
            positions -= skipped + 1
        stated = [n for n in (positions, self.tokenizer.model_max_length) if 0 < n < 10**7]
        return int(min(stated, default=_USUAL_LENGTH))

    def _add(self, files: ModelFiles, kind: str, path: str) -> None:
        settings = files.settings(f"{path}/config.json")
        activation = _ACTIVATIONS.get(settings.get("activation_function", "").rpartition(".")[2])
        weights = files.paths().get(f"{path}/model.safetensors")
        if kind == "Pooling" and (settings.get("include_prompt", True) or not self.prompt):
            named = settings.get("pooling_mode", [])
            named = [named] if isinstance(named, str) else named
            flagged = [ours for _, flag, ours in _MODES if settings.get(f"pooling_mode_{flag}")]
            self.modes = [m[2] for name in named for m in _MODES if m[0] == name] or flagged
        elif kind == "Normalize":
            self.after.append(_Normalize())
        elif kind == "Dense" and activation and weights:
            shape = (settings["in_features"], settings["out_features"], settings["bias"])
            layer, tensors = nn.Linear(*shape, device="meta"), load_file(weights)
            own = {name.removeprefix("linear."): value.float() for name, value in tensors.items()}
            layer.load_state_dict(own, assign=True)
            self.after.extend([layer, activation()])
        else:
            raise QlegoError(f"{files.name} has a {kind} module that qlego can't reproduce.")


class _Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x)
