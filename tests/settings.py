"""The product's settings, pointed at servers that tests/support starts when a test needs them."""

import os
import secrets

from controlplane.sandbox.processes import LOOPBACK, free_port

POSTGRES_PORT = free_port()
REDIS_PORT = free_port()
SERVER_PASSWORD = secrets.token_hex(16)

# A developer's own installation must stay out of reach.
for _name in list(os.environ):
    if _name.startswith(("CELLWRIGHT_", "CELERY_")) and _name != "CELLWRIGHT_CONDA_CHANNEL":
        del os.environ[_name]
os.environ["CELLWRIGHT_SECRET_KEY"] = secrets.token_urlsafe(50)
os.environ["CELLWRIGHT_REDIS_URL"] = f"redis://:{SERVER_PASSWORD}@{LOOPBACK}:{REDIS_PORT}/0"
os.environ["CELLWRIGHT_DATABASE_URL"] = (
    f"postgres://cellwright:{SERVER_PASSWORD}@{LOOPBACK}:{POSTGRES_PORT}/cellwright"
)

from controlplane.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # for speed
WHITENOISE_AUTOREFRESH = True  # or each test client would index every static file
OWN_NAMESPACE = ""  # even where the tests run in a pod
