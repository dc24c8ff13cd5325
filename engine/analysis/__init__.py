"""What is done with a fitted model, written once for each kind of model."""
