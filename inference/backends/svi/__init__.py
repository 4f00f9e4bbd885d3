"""Mean-field variational inference, by minibatches or by coordinate ascent."""
