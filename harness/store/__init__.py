"""Run folders: what their files hold, and how they are written and read."""
