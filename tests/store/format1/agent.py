from words import GREETING


def agent(messages):
    if "File 3" in messages[0]["content"] and len(messages) > 2:
        return messages[0]["content"]
    return GREETING
