"""Queries as agents really send them."""

import pytest

from cambium_index.scoring import queries

REFUNDS = "Refund calls need an idempotency key, or a retry pays the customer twice."
DKIM = "Outbound mail lands in spam unless the DKIM record is published."
POOL = "A TimeoutError on QueuePool limit overflow means that a session was never closed: open it in a with block."
WHY_TWICE = "why was the customer refunded twice?"
INSTRUCTIONS = (
    "You are a careful assistant. Keep your answers brief, and explain your reasoning when it is asked for.\n"
    "Never invent facts. Prefer plain words to jargon, and say so when you are unsure of something.\n"
) * 10
FRAMES = "".join(
    f'  File "/srv/app/.venv/lib/django/core/handlers/base{n}.py", line {n}7, in _get_response\n'
    "    response = wrapped_callback(request, *callback_args, **callback_kwargs)\n"
    for n in range(16)
)
POOL_ERROR = "sqlalchemy.exc.TimeoutError: QueuePool limit of size 5 overflow 10 reached, connection timed out"
CHATTER = "".join(f"2026-03-01 10:00:{n:02} INFO worker {n} picked up a task\n" for n in range(40))


def traceback(error):
    return f"Traceback (most recent call last):\n{FRAMES}{error}"


@pytest.mark.parametrize(
    "query",
    [
        WHY_TWICE,
        f"{INSTRUCTIONS}\n{WHY_TWICE}",
        f"{WHY_TWICE}\n{INSTRUCTIONS}",
        f"{INSTRUCTIONS}{WHY_TWICE} {INSTRUCTIONS}",
        f"{' '.join(INSTRUCTIONS.split())} {WHY_TWICE.rstrip('?')}",
        f"{INSTRUCTIONS}\nThe customer got a refund twice after a retry.",
        f"{traceback('KeyError: 7')}\n{WHY_TWICE}",
    ],
    ids=["alone", "last", "first", "middle", "one line", "a statement", "after a traceback"],
)
def test_the_point_of_a_long_query_is_heard_wherever_it_is(shelf, query):
    shelf.hold({"refunds": REFUNDS})
    assert shelf.confident(query) == ["refunds"]


@pytest.mark.parametrize(
    "query",
    [traceback(POOL_ERROR), f"{CHATTER}2026-03-01 10:01:00 ERROR {POOL_ERROR}\n{CHATTER}Process exited with code 1"],
    ids=["traceback", "log"],
)
def test_the_error_in_a_programs_output_finds_its_note(either, query):
    either.hold({"pool": POOL})
    assert either.confident(query) == ["pool"]


def test_copies_of_a_note_do_not_count_against_each_other(either):
    either.hold(dict.fromkeys("abc", "Backups are kept for 35 days"), alone=True)
    assert len(either.confident("how long are backups kept")) == 1


def test_another_error_with_the_same_frames_does_not_get_the_note(either):
    either.hold({"pool": {"content": POOL, "example": traceback(POOL_ERROR)}})
    assert either.confident(traceback("ValueError: time data '31/02' does not match format")) == []


def test_a_query_that_is_only_partly_read_says_so(shelf):
    shelf.hold({})
    assert "The query is long" in shelf.recall(INSTRUCTIONS)["warnings"][0]
    assert shelf.recall(traceback(POOL_ERROR))["warnings"] == []


@pytest.mark.parametrize(
    ("query", "point"),
    [
        (traceback(POOL_ERROR), POOL_ERROR),
        (traceback(POOL_ERROR).replace("\n", "\r\n"), POOL_ERROR),
        (f"{INSTRUCTIONS}{WHY_TWICE}\n{INSTRUCTIONS}", WHY_TWICE),
        (
            "TypeError: cart is not iterable\n    at sum (/app/cart.js:4:9)\n    at /app/main.js:9:1",
            "TypeError: cart",
        ),
        ("java.lang.RuntimeException: job failed\n\tat a.B.c(B.java:1)\nCaused by: disk quota exceeded", "Caused by"),
        ("cc -c a.c\na.c:3:1: error: unknown type name 'u8'\nmake: *** [Makefile:2: a.o] Error 1", "a.c:3:1: error"),
        ("panic: assignment to nil map\n\ngoroutine 1 [running]:\nmain.main()\n\t/app/main.go:8 +0x1d", "panic: assi"),
        ("is it on?  and\nis it off?", "is it on? and is it off?"),
        ("word " * 100, "word word"),
        ('  File "a.py", line 1', 'File "a.py"'),
    ],
    ids=lambda value: value[:12],
)
def test_the_particular_part_of_a_query_is_its_error_or_its_question(query, point):
    line = queries.particular(query, 300)
    assert line.startswith(point)
    assert len(line) <= 300


@pytest.mark.parametrize("joint", ["? ", "?\n", "? Also, ", " and "])
def test_each_of_two_questions_gets_its_note(either, joint):
    either.hold({"refunds": REFUNDS, "mail": DKIM})
    query = f"why does a refund retry pay the customer twice{joint}why does outbound mail land in spam?"
    assert sorted(either.confident(query)) == ["mail", "refunds"]


def test_a_recall_is_never_taken_for_small_talk(either):
    either.hold({"lint": "You may skip the lint step on a draft branch"})
    assert either.confident("can I skip the lint step on this branch?") == ["lint"]


@pytest.mark.parametrize(
    "query", ["Los Angeles Las Vegas POP latency", "kubectl pgbouncer uwsgi gunicorn", "die on der"]
)
def test_names_and_jargon_are_searched_by_meaning(shelf, query):
    shelf.hold({"pop": "Latency between the Los Angeles and Las Vegas POPs is 9 ms, and pgbouncer adds one more."})
    reply = shelf.recall(query)
    assert (reply["retrieval"], reply["warnings"]) == ("hybrid", [])


@pytest.mark.parametrize("query", ["what is the address of the office", "what is the wifi password for the office"])
def test_an_ask_does_not_answer_another_matter_in_the_same_words(shelf, query):
    vpn = {"content": "Connect to vpn.example.com with WireGuard.", "asks": ["what is the vpn address for the office"]}
    shelf.hold({"vpn": vpn})
    assert shelf.confident(query) == []
    assert shelf.confident("office vpn address?") == ["vpn"]


@pytest.mark.parametrize(
    ("notes", "unrelated", "related"),
    [
        (
            ["Логи хранятся тридцать дней.", "Миграции запускаются до выкладки кода.", "Ключи меняются раз в год."],
            ["где купить билеты в театр", "как пересадить орхидею", "рецепт грибного супа"],
            "сколько дней хранятся логи",
        ),
        (
            ["Die Protokolle werden dreißig Tage aufbewahrt.", "Migrationen laufen vor dem Ausrollen des Codes."],
            ["wo kann ich Karten für das Theater kaufen", "wie koche ich eine Suppe"],
            "wie viele Tage werden Protokolle aufbewahrt",
        ),
    ],
    ids=["Russian", "German"],
)
def test_another_language_is_searched_by_keyword_with_a_warning(shelf, notes, unrelated, related):
    shelf.hold({f"n{place}": note for place, note in enumerate(notes)}, alone=True)
    for reply in map(shelf.recall, unrelated):
        assert reply["no_confident_match"]
        assert "CAMBIUM_MODEL=multilingual" in reply["warnings"][0]
    assert shelf.ranking(related)[0] == "n0"
