"""`coverage`: what a monitor would see, before anything fails."""
