"""The Messages API's prompt cache, and the bill that follows from it."""

import time

CHARACTERS_A_TOKEN = 4
LOOK_BACK = 20
# Dollars for a million tokens of Sonnet 5.5, and what the cache makes of the input's price.
INPUT, OUTPUT = 2, 10
READ, WRITE, HOUR_WRITE = 0.1, 1.25, 2


class Cache:
    def __init__(self):
        self.clock = time.time
        self._entries = {}  # For each model and prefix: when it was last used, and its lifetime.

    def usage(self, model, prompt):
        """An entry is written at a mark, and found from a mark up to 20 blocks after it."""
        now = self.clock()

        def is_alive(index):
            used, lifetime = self._entries.get((model, prompt.prefixes[index][0]), (0, 0))
            return now - used < lifetime

        def tokens(indexes):
            return max((prompt.prefixes[i][1] for i in indexes), default=0) // CHARACTERS_A_TOKEN

        near = {i for mark in prompt.marks for i in range(max(0, mark - LOOK_BACK), mark + 1)}
        hits = set(filter(is_alive, near))
        read, marked = tokens(hits), tokens(prompt.marks)
        hour = max(tokens(i for i, life in prompt.marks.items() if life > 300) - read, 0)
        for index in hits | prompt.marks.keys():
            key = model, prompt.prefixes[index][0]
            if index in hits:
                self._entries[key] = now, self._entries[key][1]
            else:  # What was read and not paid for again lives no longer than it did.
                was_read = prompt.prefixes[index][1] // CHARACTERS_A_TOKEN <= read
                self._entries[key] = now, 300 if was_read else prompt.marks[index]
        return {
            "input_tokens": prompt.size // CHARACTERS_A_TOKEN - marked + 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": marked - read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": marked - read - hour,
                "ephemeral_1h_input_tokens": hour,
            },
            "output_tokens": 1,
        }


def input_dollars(usage):
    written = usage["cache_creation"]
    tokens = usage["input_tokens"] + READ * usage["cache_read_input_tokens"]
    tokens += WRITE * written["ephemeral_5m_input_tokens"]
    tokens += HOUR_WRITE * written["ephemeral_1h_input_tokens"]
    return tokens * INPUT / 1e6


def output_dollars(usage):
    return usage["output_tokens"] * OUTPUT / 1e6
