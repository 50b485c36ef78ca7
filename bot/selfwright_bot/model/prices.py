"""What tokens cost, from Anthropic's list prices. An estimate, and on the high side."""

from selfwright_bot.domain.usage import Usage

# Dollars for a million tokens, in and out. The first whose name is in the model's applies.
_PRICES = {
    "sonnet-5": (2.0, 10.0),
    "sonnet": (3.0, 15.0),
    "opus-5-5": (4.0, 20.0),
    "opus": (5.0, 25.0),
    "haiku-5": (0.5, 2.5),  # Its price for long prompts.
    "haiku": (1.0, 5.0),
    "fable": (10.0, 50.0),
}
_UNKNOWN = _PRICES["sonnet-5"]
_CACHE_WRITE, _CACHE_READ = 1.25, 0.1


def dollars(model: str, usage: Usage) -> float:
    price_in, price_out = next((p for name, p in _PRICES.items() if name in model), _UNKNOWN)
    read = usage.input + _CACHE_WRITE * usage.cache_write + _CACHE_READ * usage.cache_read
    return (read * price_in + usage.output * price_out) / 1e6
