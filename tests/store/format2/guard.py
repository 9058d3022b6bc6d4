async def agent(messages, context):
    return await context.ask(messages)


async def screen(turn, context):
    await context.ask([{"role": "user", "content": turn.draft}], model="judge")
    return turn.draft
