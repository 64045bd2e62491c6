"""Deciding on a scan's findings in a browser, and writing the clean set.

`reviewed_set` joins a scan's table to the images as they are now. `selection` says which images
make the clean set, and `store` saves the decisions. `page` serves the review, and `export` writes
the clean set. Nothing here loads torch until the page asks for similar images.
"""
