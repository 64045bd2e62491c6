"""Write the docs' tables anew."""

import sys
from pathlib import Path

from paper.docs import pages
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError

try:
    for path, text in list(pages(Path())):
        if text != path.read_text(encoding="utf-8"):
            with atomic_path(path) as scratch:
                scratch.write_text(text, encoding="utf-8", newline="\n")
            print(f"Rewrote the tables of {path}. Check the words around them.")
except RKMError as error:
    sys.exit(f"error: {error}")
