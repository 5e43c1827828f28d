"""Whether one tokenizer can take another's place, and where not."""
