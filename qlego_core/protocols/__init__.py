"""What each kind of block must do."""
