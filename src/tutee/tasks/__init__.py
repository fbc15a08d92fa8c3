"""The built-in tasks, each written as a user would write one."""
