"""Run folders: making one, resuming it, and using what it holds."""
