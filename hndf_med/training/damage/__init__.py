"""Sound organs, varied and damaged by program, to teach the inspector. Lengths are in model space."""
