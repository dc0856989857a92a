"""Print the ids that a tokenizer.json gives for the UTF-8 text in a file, as a JSON array."""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer


def main() -> None:
    tokenizer = Tokenizer.from_file(sys.argv[1]).compile()
    text = Path(sys.argv[2]).read_bytes().decode()
    print(
        json.dumps(
            [int(i) for i in tokenizer.encode(text, padding=None, truncation=None).ids]
        )
    )


if __name__ == "__main__":
    main()
