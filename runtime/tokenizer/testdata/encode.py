"""Print the ids that a tokenizer.json gives for the UTF-8 text in each file, as one JSON array a line."""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer


def main() -> None:
    tokenizer = Tokenizer.from_file(sys.argv[1]).compile()
    for path in sys.argv[2:]:
        text = Path(path).read_bytes().decode()
        ids = tokenizer.encode(text, padding=None, truncation=None).ids
        print(json.dumps([int(i) for i in ids]))


if __name__ == "__main__":
    main()
