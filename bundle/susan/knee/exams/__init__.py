"""Bring the series and the visits of one knee together. Nothing here needs torch."""
