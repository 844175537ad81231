from . import curve, distances, fit, gram, kernel, models, noise, runtime, stream

__all__ = ["curve", "distances", "fit", "gram", "kernel", "models", "noise", "runtime", "stream"]
