"""Each module has ``run(quick)``, which repeats simulations and prints their scores."""
