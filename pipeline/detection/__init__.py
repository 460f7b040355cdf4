"""Finding the actions that a text names, with a trained CSP model or with CLIP alone."""
