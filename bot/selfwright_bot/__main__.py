from selfwright_bot.cli import main

if __name__ == "__main__":  # The processes of `base/compute.py` load this file too.
    main(prog_name="selfwright")
