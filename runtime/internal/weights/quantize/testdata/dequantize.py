"""Write every tensor of the named GGUF files to stdout, in order, as little-endian float32."""

import sys

from gguf import GGUFReader, dequantize


def main() -> None:
    for path in sys.argv[1:]:
        for tensor in GGUFReader(path).tensors:
            values = dequantize(tensor.data, tensor.tensor_type)
            sys.stdout.buffer.write(values.astype("<f4").tobytes())


if __name__ == "__main__":
    main()
