GREETING = "A sore knee."
