"""The example server, which here reads words.py anew for every search, so an edit needs no restart."""

import runpy
import sys
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path.insert(0, str(HERE.parent))
import memory_server  # noqa: E402

memory_server.words = lambda text: runpy.run_path(str(HERE / "words.py"))["words"](text)
memory_server.main()
