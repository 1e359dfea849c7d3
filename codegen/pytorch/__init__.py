"""`--target torch`: from the same model to `torch.library` ops. It does not import PyTorch."""

from .package import package_files
from .target import Target, load_target

__all__ = ["Target", "load_target", "package_files"]
