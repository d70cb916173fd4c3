"""What a person is shown of a server's changes, in a terminal or through the admin socket."""
