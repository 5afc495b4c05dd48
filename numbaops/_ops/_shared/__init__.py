"""Domain code that several families use."""
