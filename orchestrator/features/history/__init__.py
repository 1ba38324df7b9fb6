"""`history`: the sweeps that are stored, and the revisions of one."""
