"""Text to a syntax tree. The node kinds are the rule names of grammar/prior.lark."""
