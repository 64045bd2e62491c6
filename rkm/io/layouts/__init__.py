"""The layouts in which annotated sets lie on disk: recognising, checking and filtering them.

A layout is one file here, with a subclass of `base.Layout`, and is listed in `annotations.LAYOUTS`.
It sees the set through a `tree.Tree`, which only ever opens names from the folder's own listing, so
no path in an annotation can lead elsewhere. `Annotations` joins all the layouts that a set has.
"""
