"""The report of a scan: one page to send, which works offline.

`findings` says how each finding is described, `examples` picks and draws its images, `counts`
tallies the set before and after cleaning, and `steps` says what to do next. `reporting` joins them.
"""
