"""Training on cached features: recipes, one loop for every model, and checkpoints."""
