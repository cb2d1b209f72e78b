"""The second paper: draw a high-resolution sequence from a thick-slice one."""
