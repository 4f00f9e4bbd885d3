"""Pictures. Each function returns its Matplotlib figure."""
