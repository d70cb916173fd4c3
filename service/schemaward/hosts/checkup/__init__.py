"""What `doctor` looks at. Each module gives the problems of one source, and starts nothing."""
