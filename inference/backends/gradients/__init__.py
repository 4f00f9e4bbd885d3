"""What the methods that follow gradients on a factor graph share."""
