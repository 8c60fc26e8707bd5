"""The only hand-written backpropagation, each part tested against its twin in torch."""
