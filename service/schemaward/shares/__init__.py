"""The two accounts that keep one caller or server from crowding out the rest: memory, and turns on the event loop."""
