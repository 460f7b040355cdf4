"""CSP, the open-vocabulary action detector: concept-guided semantic projection (Wang, Han and Feng)."""
