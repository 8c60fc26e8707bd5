"""Making a task, and stepping many copies of it at once."""
