"""Counting repetitions: with no training (`rhythm`), or with a trained OVRCounter (`trained`)."""
