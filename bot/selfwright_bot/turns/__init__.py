"""The loop that asks the model and runs its calls, with its tools and its budget."""
