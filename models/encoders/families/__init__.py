"""One module for each family of encoders. Each names its `EncoderSpec` subclass `FAMILY`."""
