from . import distances, fit, gram, kernel, models, noise, runtime, stream

__all__ = ["distances", "fit", "gram", "kernel", "models", "noise", "runtime", "stream"]
