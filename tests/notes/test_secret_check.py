import pytest

from cambium.notes.secret_check import masked, private_parts, redacted, secret_kinds

# Put together here, so that no scanner takes this file for a leak.
FILLER = "a1B2c3D4e5" * 10
HEADER = "-----BEGIN " + "RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("Use {} to log in.", f"ghp_{FILLER[:40]}"),
        ("用{}登录", f"sk-proj-{FILLER}"),
        ("export KEY={}", f"sk_live_{FILLER[:60]}"),
        ("Authorization: Bearer {}", FILLER[:50]),
        ("postgres://app:{}@db/app", "h7Qp@2xLm"),
        ("redis://:{}@cache", "h7Qp2xLm"),
        ("MYSQL_PWD={} mysql -h db2 hangs", "h7Qp2xLm"),
        ("mysql -u root -p{} shop", "h7Qp2xLm"),
        ("curl -u admin:{} https://ci", "Winter2024!"),
        ('{{"password": "{}"}}', "SuperSecret99"),
        ("The password for the staging db is {}.", "hunter2"),
        ("psql --password {} hangs", "Tr0ub4dor&3"),
        ("api_key: {}", FILLER[:20]),
        ("docker login -u ci -p {} registry.acme.com", "h7Qp2xLm"),
        ("mongosh -u app -p {} shop", "h7Qp2xLm"),
        ("CREATE USER app IDENTIFIED BY '{}';", "h7Qp2xLm"),
        ('curl -H "Authorization: Basic {}"', FILLER[:16] + "=="),
        ("<password>{}</password>", "h7Qp2xLm"),
        ("DB_PASSWORD_PROD={} hangs", "h7Qp2xLm"),
        ('{{"adminPassword2": "{}"}}', "h7Qp2xLm"),
        ("SECRET_KEY_BASE={} rails s", FILLER[:64].lower()),
        ("DB_PW={}", "Winter2024"),
        ("The passcode is {}.", "Winter2024"),
        ("https://files.acme.com/a.zip?sv=2&sig={}&se=1", FILLER[:40] + "%3D"),
    ],
)
def test_a_secret_is_masked_and_the_rest_stays(template, secret):
    text = f"Before.\n{template}\nAfter."
    assert masked(text.format(secret)) == text.format("[secret]")
    assert secret_kinds(text.format(secret))
    assert not secret_kinds(text.format("[secret]"))


def test_a_private_key_is_masked_on_as_many_lines():
    text = f"Key:\n{HEADER}\n{FILLER[:64]}\n{FILLER[:64]}\nc3D4==\n-----END RSA PRIVATE KEY-----\nAfter."
    assert masked(text) == f"Key:\n{HEADER}[secret]\n\n\n\n-----END RSA PRIVATE KEY-----\nAfter."


@pytest.mark.parametrize(
    "text",
    [
        "export GITHUB_TOKEN=ghp_" + "x" * 36,
        "AKIA" + "IOSFODNN7EXAMPLE",
        "postgres://postgres:postgres@localhost, amqp://user:${PASSWORD}@host and http://localhost:8080/@me",
        "POSTGRES_PASSWORD=mysecretpassword, password=<password>, PGPASSWORD=$PW, password: changeme",
        "connect(password=args.password, token=os.environ['T0K3N'], pwd=None)",
        "The password is SHA-256 hashed; password: required. Pass --password-file /run/secrets/db1.",
        "mysql -u root -p shop2024",
        "PASSWORD_HASHER=Argon2PasswordHasher, PASSWORD_MIN_LENGTH=12, secretName: k8s-tls-v2, token_ttl=3600s",
        f"tokenId: {FILLER[:24].lower()}",
        "idempotency_key=h7Qp2xLm, password_encryption = scram-sha-256, DB_PASSWORD_FILE=/run/secrets/Db1a2",
        "The password is 1Password-managed. The password is 12chars or more. Change the password to bcrypt12.",
        "Send Authorization: Basic authentication, or <password>${env.PW}</password>; docker run -p 8080:80 mongo",
    ],
)
def test_placeholders_are_no_secrets(text):
    assert masked(text) == text
    assert not secret_kinds(text)


@pytest.mark.parametrize("text", ["postgresql://scott:tiger@localhost/test", "PGPASSWORD=swordfish", f"{HEADER}\n..."])
def test_what_may_be_an_example_is_served_but_not_shared(text):
    assert masked(text) == text
    assert secret_kinds(text)


@pytest.mark.parametrize(
    ("text", "in_a_note", "in_a_query"),
    [
        ("Ask jane.doe@customer.com.", True, True),
        ("请联系li.wei@customer.cn确认", True, True),
        ("mailto:o'brien@customer.ie", True, True),
        ("mail from josé@müller.de bounced", True, True),
        ("GET /users?email=jane%40customer.com is slow", True, True),
        ("GET /%40scope%2Fname or ?v=react%4018.2.0", False, False),
        ("redis AUTH s3cr3tvalue fails", False, True),
        ("the AUTH command fails", False, False),
        ("the password is Secret123", True, True),
        (f"SIGNING_KEY={FILLER[:24]} is rejected", True, True),
        ("DB_PASSWORD_PROD=swordfish hangs", False, True),
        ("Sign up as alice@example.com, bob@mail.example.org or eve@shop.test", False, True),
        ("Ask alice@notexample.com or alice@example.com.au", True, True),
        ("arguments: ['@mailer.default.transport']", False, False),
        ('export DB_PASS="correct horse battery" hangs', False, True),
        (f"Cookie: sessionid={FILLER[:32]}", False, True),
        ("Write to payments-team@acme.com", False, True),
        ("Write to finance@acme.com, qa@acme.com or notifications@acme.com", False, True),
        ("ssh -A jane@bastion.acme.com", False, True),
        ("password: swordfish", False, True),
        ("token=abc123 is rejected", False, True),
        ("git@github.com:acme/x.git, https://jane@git.acme.com/x, icon@2x.png and react@18.2.0", False, False),
        ("my password is wrong, or the password is expired", False, False),
    ],
)
def test_a_query_is_held_to_more_than_a_note(text, in_a_note, in_a_query):
    assert (bool(private_parts(text)), redacted(text) != text, masked(text)) == (in_a_note, in_a_query, text)


def test_near_misses_of_passwords_and_addresses_hide_nothing():
    units = "a@", "a.", "password ", "pwd=", "mysql ", "curl ", "://a:", "token for ", f"{HEADER} a: ", "?sig=", "_key"
    for unit in units:
        assert "jane" not in redacted(f"{unit * (64_000 // len(unit))}\n\nAsk jane@customer.com")
