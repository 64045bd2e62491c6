"""The words of a scan's table. It imports nothing, so that help and the review start quickly."""

# Where an image has several findings, the first here gives the first reason.
CHECK_NAMES = ("damaged", "off_topic", "duplicate", "wrong_label", "odd_size", "defect")
DEFAULT_CHECKS = tuple(name for name in CHECK_NAMES if name != "defect")
UNREADABLE = "unreadable"
# The further findings of a copy, by what its group spans.
SPANS = {"leak": "splits", "conflict": "classes"}
HEAT_MAP_KEY = "rkm heat map"  # of the text chunk in which a heat map holds its image's hash
