"""What a hostile repository can do through its code, its templates and its rules."""
