"""Ids against the model's table, and against what each file says of them."""
