"""The generator of `--detail`: multi-view Gen-RKM on fixed features, with a learnt pre-image map.

`codes` solves the weighted kernel PCA, and `flow` is the network that draws an image from a code.
`plan` sizes that network for the time that it is given, and `training` runs the whole job.
`copies` tells whether a drawn image reproduces a training image.
"""
