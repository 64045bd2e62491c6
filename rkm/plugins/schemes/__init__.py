"""Values of `reweight.scheme`. Each file defines `Scheme`, a subclass of `Weighting`."""
