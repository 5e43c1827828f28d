"""`corpus-fit`: what the model will learn from each row of the user's dataset."""
