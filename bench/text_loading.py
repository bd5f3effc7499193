"""The time and memory from a new process to a model's first result. Mapped pages are left aside. For Linux."""

import argparse
import select
import statistics
import subprocess
import sys
import time
from pathlib import Path

ENCODER = "from acl_py.text import Encoder; model = Encoder(sys.argv[1]); model.embed('A first sentence.')"
DECODER = "from acl_py.text import Decoder; model = Decoder(sys.argv[1]); model.generate('A first', max_tokens=1)"


def private_megabytes(pid: int) -> float:
    """Nothing is left of a process that has ended."""
    fields = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()
    return int(fields[0]) * 1024 / 1e6 if fields else 0.0


def run(code: str, source: Path) -> tuple[float, float, float, float]:
    """Seconds, and the megabytes at the peak, at the end and of the weights."""
    # The child tells when it has its result, and then stays until its memory has been read.
    program = f"import sys, time; {code}; print(time.time(), model.nbytes, flush=True); input()"
    start, peak = time.time(), 0.0
    command = [sys.executable, "-c", program, str(source)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        while not select.select([child.stdout], [], [], 0.002)[0]:
            peak = max(peak, private_megabytes(child.pid))
        last, report = private_megabytes(child.pid), child.communicate("\n")[0]
    if child.returncode:
        sys.exit(f"{source} did not load")
    end, weights = map(float, report.split())
    return end - start, max(peak, last), last, weights / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["encoder", "decoder"])
    parser.add_argument("sources", type=Path, nargs="+", help="folders or GGUF files")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for source in options.sources:
        runs = [run(ENCODER if options.kind == "encoder" else DECODER, source) for _ in range(options.rounds)]
        seconds, peak, last, weights = map(statistics.median, zip(*runs, strict=True))
        print(f"{source}: {seconds:.2f} s, {peak:.0f} MB at the peak, {last:.0f} after, of which {weights:.0f} weights")


if __name__ == "__main__":
    main()
