"""Words that go with a fact of any rule: where it arises, what it comes to there, and what fixes it."""
