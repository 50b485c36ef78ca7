"""The `reason` that each request gives."""

from typing import Annotated

from pydantic import AfterValidator, Field

Reason = Annotated[
    str,
    Field(max_length=500, description="For the admin: what it is needed for."),
    AfterValidator(lambda text: " ".join(text.split())),  # A second line could pose as the card's.
]
