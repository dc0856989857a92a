"""Print as JSON the mean and deviation of each tensor in each GGUF file, as the gguf package dequantizes it."""

import json
import sys

import gguf


def moments(path: str) -> dict[str, list[float]]:
    result = {}
    for tensor in gguf.GGUFReader(path).tensors:
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        result[tensor.name] = [float(values.mean()), float(values.std())]
    return result


if __name__ == "__main__":
    print(json.dumps([moments(path) for path in sys.argv[1:]]))
