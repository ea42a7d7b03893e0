"""Ranking, abstention and calibration, measured on the bundled notes and on public sets."""
