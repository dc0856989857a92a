"""Times all-MiniLM-L6-v2 on ONNX Runtime, from texts to vectors, for BenchmarkMiniLM.

The arguments are the model's file on the hub, the number of threads, and the texts of one call.
The first line of output is their vectors, in JSON. Each line of input then asks for a turn, and
the answer is the nanoseconds of one call.
"""

import functools
import json
import sys
import time
from collections.abc import Callable

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

REPO = "Xenova/all-MiniLM-L6-v2"
WINDOW_NS = 50_000_000

file, threads, *texts = sys.argv[1:]

# The published tokenizer pads and cuts every text to 128 tokens, which would be other work.
published = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json"))
published.padding = None
published.truncation = None
tokenizer = published.compile()

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(threads)
session = onnxruntime.InferenceSession(
    hf_hub_download(REPO, file), options, providers=["CPUExecutionProvider"]
)


def run(rows: list[list[int]]) -> NDArray[np.float32]:
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    mask, types = np.zeros_like(ids), np.zeros_like(ids)
    for i, row in enumerate(rows):
        ids[i, : len(row)] = row
        mask[i, : len(row)] = 1
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
    hidden = session.run(None, inputs)[0]
    # A sum has the direction of the mean, and the length is divided out.
    pooled: NDArray[np.float32] = (mask[:, None].astype(np.float32) @ hidden)[:, 0]
    pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
    return pooled


def embed(encode: Callable[[], list[Encoding]], batch: int) -> NDArray[np.float32]:
    rows = [encoding.ids for encoding in encode()]
    if len(rows) <= batch:
        return run(rows)
    # Texts of like length share a batch, which saves padding.
    order = sorted(range(len(rows)), key=lambda i: len(rows[i]))
    parts = [
        run([rows[i] for i in order[at : at + batch]])
        for at in range(0, len(rows), batch)
    ]
    return np.concatenate(parts)[np.argsort(order)]


def timed(call: Callable[[], object]) -> int:
    call()  # It wakes the threads and fills the caches.
    calls, start = 0, time.perf_counter_ns()
    while time.perf_counter_ns() - start < WINDOW_NS:
        call()
        calls += 1
    return (time.perf_counter_ns() - start) // calls


def wait_until_idle() -> None:
    """Waits for the workers, which spin after a call so that the next one starts sooner."""
    for _ in range(200):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.001:
            return
    sys.exit("ONNX Runtime's threads still spin 2 s after a call")


encoders: list[Callable[[], list[Encoding]]] = [
    lambda: [tokenizer.encode(text) for text in texts],
    lambda: tokenizer.encode_batch(texts),
]
batches = {len(texts), min(len(texts), 8)}
ways = [functools.partial(embed, encode, n) for encode in encoders for n in batches]
fastest = min(ways, key=lambda way: min(timed(way) for _ in range(5)))
vectors = fastest().tolist()
wait_until_idle()
print(json.dumps(vectors), flush=True)
for _ in sys.stdin:
    nanoseconds = timed(fastest)
    wait_until_idle()
    print(nanoseconds, flush=True)
