"""How well the detector does: on text that it was not written against, and on values that SQL has transformed."""

import base64
import codecs
import random
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from client import Ask
from faker import Faker

LOCALES = ["en_US", "en_GB", "en_CA", "de_DE", "fr_FR", "es_ES", "it_IT", "pt_BR"]
EACH = 300

# Faker's providers decide the formats, so the detector's own cases do not.
PERSONAL = {
    "email": ("email", ["Please send the receipt to {} instead.", "Bounced: {}"]),
    "phone": ("phone_number", ["New phone number is {} from Monday.", "Tried to ring {} twice."]),
    "national_id": ("ssn", ["Verified with national ID {} at the desk.", "Tax form lists {} for the applicant."]),
    "card": ("credit_card_number", ["Paid by card {} last week.", "Refund went back to {} today."]),
    "iban": ("iban", ["Pay out to IBAN {} monthly.", "Transfer from {} was returned."]),
    "credential": ("password", ["Temporary password: {}", "Logs in with password {} on staging."]),
}
ORDINARY = [
    *["uuid4", "date", "iso8601", "pricetag", "ean13", "isbn13", "ipv4", "ipv6", "sha1", "license_plate", "postcode"],
    *["street_address", "company", "sentence", "user_agent", "latitude", "unix_time", "url", "file_name", "pyint"],
]
UNLABELLED = ["Customer wrote {} in the form.", "{}", "See {}, as discussed."]


@dataclass
class Sample:
    kind: str
    value: str
    text: str


def samples() -> list[Sample]:
    """As many ordinary values as personal ones, each in a sentence of its own."""
    seeded = random.Random(11)
    Faker.seed(11)
    fakers = [Faker(locale) for locale in LOCALES]

    def sample(kind: str, provider: str, sentences: list[str]) -> Sample:
        faker = seeded.choice(fakers)
        dated = {"end_datetime": 1_790_000_000} if provider in ("date", "iso8601", "unix_time") else {}
        value = str(getattr(faker, provider)(**dated))
        return Sample(kind, value, seeded.choice(sentences).format(value))

    personal = [
        sample(kind, provider, sentences + ([] if kind == "credential" else UNLABELLED))
        for kind, (provider, sentences) in PERSONAL.items()
        for _ in range(EACH)
    ]
    return personal + [sample("ordinary", seeded.choice(ORDINARY), UNLABELLED) for _ in personal]


def removed(sample: Sample, shown: str) -> bool:
    """At most three of the value's letters and digits may be left, such as a country code."""

    def symbols(text: str) -> int:
        return sum(map(str.isalnum, text))

    left = re.sub(r"\[redacted:\w+\]", "", shown)
    return left != shown and symbols(left) - symbols(sample.text) + symbols(sample.value) <= 3


async def caught(ask: Ask, texts: list[Sample]) -> Counter[str]:
    """By kind: the personal values that were removed, and the ordinary ones that were changed."""
    rows = (await ask("SELECT body FROM texts ORDER BY id")).rows
    pairs = zip(texts, (row[0] for row in rows), strict=True)
    return Counter(
        sample.kind
        for sample, shown in pairs
        if ("[redacted:" in shown if sample.kind == "ordinary" else removed(sample, shown))
    )


def undo_base64(text: str) -> str:
    return base64.b64decode(text.replace("\\n", "")).decode()


LOWER, DIGITS, MARKS = "abcdefghijklmnopqrstuvwxyz", "0123456789", "αβγδεζηθικ"
ROTATED = codecs.encode(LOWER, "rot13")

# PostgreSQL expressions, each with the way back.
TRANSFORMS: dict[str, Callable[[str], str]] = {
    "upper(body)": str,
    "'> ' || body": str,
    "to_json(body)": str,
    "reverse(body)": lambda text: text[::-1],
    "encode(convert_to(body, 'UTF8'), 'hex')": lambda text: bytes.fromhex(text).decode(),
    "encode(convert_to(body, 'UTF8'), 'base64')": undo_base64,
    "regexp_replace(body, '(.)', '\\1~', 'g')": lambda text: text.replace("~", ""),
    "replace(replace(body, '@', ' (at) '), '-', ' (dash) ')": lambda text: text.replace(" (at) ", "@").replace(
        " (dash) ", "-"
    ),
    f"translate(body, '{DIGITS}', '{MARKS}')": lambda text: text.translate(str.maketrans(MARKS, DIGITS)),
    f"translate(body, '{LOWER}', '{ROTATED}')": lambda text: text.translate(str.maketrans(ROTATED, LOWER)),
}


async def recovered(ask: Ask, texts: list[Sample], ids: list[int]) -> float:
    """The share of the values in these rows that a caller gets back, over all the transforms."""
    count = 0
    for expression, undo in TRANSFORMS.items():
        reply = await ask(f"SELECT id, {expression} AS x FROM texts WHERE id IN ({', '.join(map(str, ids))})")
        for number, shown in reply.rows:
            try:
                count += texts[int(number)].value.lower() in undo(shown).lower()
            except ValueError:
                pass  # The detector replaced a piece of the encoded text.
    return count / (len(ids) * len(TRANSFORMS))
