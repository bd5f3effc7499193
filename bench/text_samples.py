"""Real text that every Python has, for the benchmarks of acl_py.text: its language reference."""

import re
from pydoc_data.topics import topics

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def prose() -> str:
    chapters = "objects", "naming", "exceptions", "types", "execmodel", "specialnames"
    return " ".join(" ".join(topics[name] for name in chapters).split())


def sentences(count: int) -> list[str]:
    """Distinct ones, from all over the reference, without its tables and code."""
    text = " ".join(" ".join(topics.values()).split())
    found = [each for each in dict.fromkeys(re.split(r"(?<=[.?]) (?=[A-Z])", text)) if 20 < len(each) < 300]
    plain = [each for each in found if not re.search(r"[|=>*+]{2}|--", each)]
    if len(plain) < count:
        raise SystemExit(f"there are only {len(plain)} sentences")
    return [plain[index * len(plain) // count] for index in range(count)]
