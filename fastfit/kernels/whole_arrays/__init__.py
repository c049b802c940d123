"""What a staged model's kernel calls: the array operators, and the passage of points in and out of its workspace."""
