"""Model-generated datasets with exact labels, and the demo that runs everything on them."""
