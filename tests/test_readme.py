"""The README's example runs as written."""

import re
from pathlib import Path


def test_the_example_learns(capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    exec(example, {})
    assert float(re.search(r"[\d.]+", capsys.readouterr().out)[0]) > 0.98
