"""Scores: detections against labelled segments, and counts against raters."""
