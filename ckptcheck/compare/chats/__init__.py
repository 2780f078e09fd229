"""What sending raw text through a tokenizer and a chat template shows."""
