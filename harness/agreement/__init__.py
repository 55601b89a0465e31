"""How far metrics and judges agree with people's labels, and what they make of the controls."""
