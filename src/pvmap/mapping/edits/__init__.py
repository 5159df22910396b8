"""What a user says about a map. It is evidence, like the keyframes on which it hangs."""
