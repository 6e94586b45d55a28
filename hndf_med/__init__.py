"""Organ meshes in dense correspondence, by hybrid neural diffeomorphic flow.

The public names are listed in __init__.pyi, and each is imported when it is first used.
"""

import lazy_loader

from hndf_med.kernel_cache import ensure_kernel_cache

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

ensure_kernel_cache()
