"""docs/functions.md lists what the engine has."""

import re
import runpy
from pathlib import Path

import numpy as np
from scipy import special


def test_the_list_of_functions_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "functions.py"))

    def if_in_this_numpy(match):
        return match[0] if hasattr(np, match[1]) or hasattr(special, match[1]) else ""

    written = re.sub(r" `(\w+)`(?= [`|])", if_in_this_numpy, script["PAGE"].read_text(encoding="utf-8"))
    assert written == script["page"](script["names_by_family"]()), "Run python docs/functions.py"
