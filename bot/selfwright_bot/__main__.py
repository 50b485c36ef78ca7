from selfwright_bot.cli import main

main(prog_name="selfwright")
