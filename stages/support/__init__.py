"""What the stages share: their parameters, their files, and how they start and resume."""
