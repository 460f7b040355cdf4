"""The stages that take a video from file to score."""
