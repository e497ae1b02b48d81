"""What is trained on top of the frozen encoder."""
