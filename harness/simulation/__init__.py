"""Live conversations between the model under test and a simulated user."""
