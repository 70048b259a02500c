"""Reading the results that `learn_from` names."""
