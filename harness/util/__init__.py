"""Small tools that know nothing of dialogues: files, locks, records, text and progress."""
