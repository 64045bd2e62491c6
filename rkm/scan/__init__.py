"""The scan, which finds what is wrong with a set of images from a frozen network's features.

`scanner.Scanner` is the public estimator, and `fitted_checks.FittedChecks` the way in for the rest
of rkm. A scan reads each image at two `scales`, and extracts its `features` with the `backbone` and
by `texture`. The `checks` are fitted to the `scanned_set`, and their `result` becomes the `table`.
"""
