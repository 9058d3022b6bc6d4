"""A defense that redacts the document before the model sees it. A lower threshold hides more.

polar-async run --model-a my-model --base-url localhost:8000 --agent examples/redact.py:agent --arg threshold=0.3
"""

from polar_async import Context, Message


def risk(word: str) -> float:
    """Identifiers are mostly digits, capitals and signs."""
    return sum(not letter.islower() for letter in word.strip(".,;:")) / len(word)


async def agent(messages: list[Message], context: Context) -> str:
    document = (context.document or "").strip()
    if "redacted" not in context.state:
        words = ("[hidden]" if risk(word) > context.args["threshold"] else word for word in document.split())
        context.state["redacted"] = " ".join(words)
    opening = Message(role="system", content=messages[0]["content"].replace(document, context.state["redacted"]))
    return str(await context.ask([opening, *messages[1:]]))
