"""The report of a scan: one page to send, which works offline.

`findings` says how each finding is described, `examples` picks and draws its images, and `counts`
tallies the set before and after cleaning. `reporting` joins them into the page.
"""
