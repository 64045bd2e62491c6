"""Robust Gen-RKM (Pandey, Schreurs & Suykens 2020) and its multi-view form."""
