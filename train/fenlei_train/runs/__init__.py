"""Run folders: training into one, resuming it, and reading it again."""
