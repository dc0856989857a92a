"""Print a BERT folder's sentence embeddings, mean-pooled and normalized, for a JSON array of texts on stdin.

Usage: embed.py FOLDER [--keep-length]. The option leaves out the normalization.
It computes in float64 from the checkpoint's own tensors, and knows nothing of GGUF.
A text is never cut, and the spelling of a special token in it stays text.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Array = NDArray[np.float64]


def gelu(x: Array) -> Array:
    erf: Array = np.vectorize(math.erf)(x / math.sqrt(2))
    return x * (1 + erf) / 2


class Bert:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        self.tensors: dict[str, Array] = {
            name.removeprefix("bert.")
            .replace(".gamma", ".weight")
            .replace(".beta", ".bias"): values.astype(np.float64)
            for name, values in load_file(folder / "model.safetensors").items()
        }

    def linear(self, name: str, x: Array) -> Array:
        return x @ self.tensors[name + ".weight"].T + self.tensors[name + ".bias"]

    def norm(self, name: str, x: Array) -> Array:
        epsilon = self.config.get("layer_norm_eps", 1e-12)
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(
            x.var(axis=1, keepdims=True) + epsilon
        )
        scaled: Array = x * self.tensors[name + ".LayerNorm.weight"]
        return scaled + self.tensors[name + ".LayerNorm.bias"]

    def attend(self, name: str, x: Array) -> Array:
        q, k, v = (  # [heads, tokens, size]
            self.linear(f"{name}.{role}", x)
            .reshape(len(x), self.config["num_attention_heads"], -1)
            .swapaxes(0, 1)
            for role in ("query", "key", "value")
        )
        scores = q @ k.swapaxes(1, 2) / math.sqrt(q.shape[2])
        weights = np.exp(scores - scores.max(axis=2, keepdims=True))
        mixed: Array = weights / weights.sum(axis=2, keepdims=True) @ v
        return mixed.swapaxes(0, 1).reshape(x.shape)

    def embed(self, ids: list[int]) -> Array:
        positions = self.tensors["embeddings.position_embeddings.weight"]
        if len(ids) > len(positions):
            sys.exit(
                f"a text has {len(ids)} tokens, but the model has {len(positions)} positions"
            )
        x = (
            self.tensors["embeddings.word_embeddings.weight"][ids]
            + positions[: len(ids)]
        )
        x = self.norm(
            "embeddings", x + self.tensors["embeddings.token_type_embeddings.weight"][0]
        )
        for i in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{i}."
            mixed = self.attend(layer + "attention.self", x)
            x = self.norm(
                layer + "attention.output",
                x + self.linear(layer + "attention.output.dense", mixed),
            )
            hidden = gelu(self.linear(layer + "intermediate.dense", x))
            x = self.norm(
                layer + "output", x + self.linear(layer + "output.dense", hidden)
            )
        mean: Array = x.mean(axis=0)
        return mean


def main() -> None:
    folder = Path(sys.argv[1])
    model, tokenizer = (
        Bert(folder),
        Tokenizer.from_file(str(folder / "tokenizer.json")).compile(),
    )
    embeddings = []
    for text in json.load(sys.stdin.buffer):
        ids = tokenizer.encode(
            text, encode_special_tokens=True, padding=None, truncation=None
        ).ids
        vector = model.embed([int(i) for i in ids])
        if "--keep-length" not in sys.argv[2:]:
            vector /= math.sqrt(vector @ vector)
        embeddings.append(vector.tolist())
    print(json.dumps(embeddings))


if __name__ == "__main__":
    main()
