"""More values of `contaminate.kind`. Each file defines `spoil`, like `rkm.images.kinds`."""
