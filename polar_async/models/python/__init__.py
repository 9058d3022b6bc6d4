"""Users' functions as models, in this process or on Ray."""
