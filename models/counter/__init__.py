"""OVRCounter (Dwibedi et al., 2024): tokens in, a density of repetitions for each frame out."""
