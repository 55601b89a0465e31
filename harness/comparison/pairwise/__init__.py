"""Two runs' transcripts side by side, and the votes of judges and raters on them."""
