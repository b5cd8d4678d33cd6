"""What each view shows and what each of its buttons does. They only translate: the rules are in post."""
