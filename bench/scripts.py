"""Times whole Python processes: the import, and the examples under either package."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from bench.suites import Script
from bench.worker import MeasurementError

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def copy_examples(folder: Path, package: str) -> None:
    """Copy the examples, changing nothing but the package that their import lines name."""
    for example in EXAMPLES.glob("*.py"):
        source = example.read_text(encoding="utf-8")
        source = re.sub(r"^(import|from) quickgrad\b", rf"\1 {package}", source, flags=re.MULTILINE)
        (folder / example.name).write_text(source, encoding="utf-8")


def time_script(script: Script, package: str) -> float:
    """Seconds from the interpreter's start to its exit."""
    with tempfile.TemporaryDirectory() as folder:
        copy_examples(Path(folder), package)
        program = [str(Path(folder, script.file))] if script.file else ["-c", f"import {package}"]
        start = perf_counter()
        run = subprocess.run([sys.executable, *program, *script.arguments], capture_output=True)
        seconds = perf_counter() - start
    if run.returncode != 0:
        last_line = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise MeasurementError(f"exit status {run.returncode}: {last_line}")
    return seconds
