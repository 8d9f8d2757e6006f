"""Plain values, and the rules that need nothing but them."""
