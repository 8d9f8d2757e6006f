"""A made-up support desk with real guarded tools, and a scripted agent to show them."""
