"""Replay: the window, and the same frames and audio as an MP4."""
