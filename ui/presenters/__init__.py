"""What a guided front end shows, worked out with no toolkit."""
