"""The floor: the least that answers a Telegram message with Claude. No store, no sandbox."""

import os

from anthropic import AsyncAnthropic
from telegram.ext import Application, MessageHandler, filters

claude = AsyncAnthropic()


async def answer(update, context):
    messages = [{"role": "user", "content": update.message.text}]
    asking = claude.messages.stream(model="claude-sonnet-5-5", max_tokens=1000, messages=messages)
    async with asking as stream:
        await update.message.reply_text(await stream.get_final_text())


builder = Application.builder().token(os.environ["TELEGRAM_BOT_TOKEN"]).concurrent_updates(True)
bot = builder.base_url(os.environ["SELFWRIGHT_TELEGRAM_API_URL"] + "/bot").build()
bot.add_handler(MessageHandler(filters.TEXT, answer))
bot.run_polling()
