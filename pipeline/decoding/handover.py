"""The rule for decoders other than PyAV on the CPU: give the same frames, or hand the file over."""


class HandOver(Exception):
    """This file is for PyAV on the CPU."""


class StepAside(HandOver):
    """This decoder cannot be trusted or used on this machine. The message is the notice to give."""
