"""How sure a number is: sums over dialogues, and the intervals that follow from them."""
