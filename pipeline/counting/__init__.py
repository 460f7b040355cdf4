"""Counting repetitions. `counter` is the way in, and `naming` gives bouts their texts.

With no training, `rhythm` runs `shots`, `flicker`, `rests`, `periodicity`, `tracking`, `sliding` (without
flow), `cycles` and `changes` in turn. `similarity` and `regions` make what `periodicity` reads.
OVRCounter is fitted by `training`, from `batches` of `examples`, and run by `trained`.
"""
