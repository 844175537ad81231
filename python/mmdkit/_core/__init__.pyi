from . import fit, gram, kernel, models, noise, runtime, stream

__all__ = ["fit", "gram", "kernel", "models", "noise", "runtime", "stream"]
