"""Writing the clean set that follows from a scan's table and the decisions.

`exporting.export_clean_set` runs the steps. `best` and `splitting` choose among the clean images,
`plan` says which files the clean set holds, `destination` what its folder holds already, `writing`
makes up the difference, and `summary` tells the user.
"""
