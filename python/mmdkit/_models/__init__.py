"""What the engine fits. Each model gives a start, its losses and the names of its estimates."""
