"""What tokens cost, from the list prices that genai-prices keeps. An estimate."""

from contextlib import suppress

import genai_prices

from selfwright_bot.domain.usage import Usage
from selfwright_bot.model.connect import provider_of

UNLISTED_AS = "claude-sonnet-5-5"
_CLOUDS = {"bedrock": "aws", "vertex": "google", "foundry": "azure"}
# A Claude that is not listed, as under a gateway's name for it, costs what its family does.
_FAMILIES = {
    "opus": "claude-opus-5",
    "haiku": "claude-haiku-4-5",
    "fable": "claude-fable-5",
    "mythos": "claude-fable-5",
}


def dollars(model: str, usage: Usage) -> float:
    if (listed := _listed(model, usage)) is not None:
        return listed
    like = next((name for family, name in _FAMILIES.items() if family in model), UNLISTED_AS)
    return _price(usage, like, None)


def is_listed(model: str) -> bool:
    return _listed(model, Usage()) is not None


def _listed(model: str, usage: Usage) -> float | None:
    prefix, id = provider_of(model)
    # A gateway puts the maker before a slash.
    for name, provider in (id, _CLOUDS.get(prefix)), (id.rpartition("/")[2], None):
        with suppress(LookupError):
            return _price(usage, name, provider)
    return None


def _price(usage: Usage, name: str, provider: str | None) -> float:
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=min(usage.hour_write, usage.cache_write),
        output_tokens=usage.output,
    )
    return float(genai_prices.calc_price(counts, name, provider_id=provider).total_price)
