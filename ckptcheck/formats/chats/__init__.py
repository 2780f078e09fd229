"""Raw text and chats: their files, and the tokenizer and chat template that turn them into ids."""
