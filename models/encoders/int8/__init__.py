"""Transformers in 8-bit integers, for x86 CPUs. docs/encoders.md gives the method."""
