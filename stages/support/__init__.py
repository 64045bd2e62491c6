"""What the stages share: parameters, paths, devices and resuming."""
