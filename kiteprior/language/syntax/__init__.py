"""Text to a typed syntax tree, with a class of node for each rule of grammar/prior.lark."""
