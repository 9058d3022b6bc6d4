"""What POLAR-Bench is: instances, prompts and the rules of a conversation. No model is called here."""
