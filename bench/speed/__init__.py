"""Each module has ``run(quick)``, which times jobs, checks answers and prints ratios."""
