"""Methods that learn from an expert's episodes."""
