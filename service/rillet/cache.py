"""Where things that can be made again are kept."""

import os
from pathlib import Path

import platformdirs

CACHE = platformdirs.user_cache_path("rillet")
KERNEL_CACHE = Path(os.environ.get("NUMBA_CACHE_DIR") or CACHE / "kernels").absolute()
