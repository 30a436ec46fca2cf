import pytest
import redis
from django.db import connection


@pytest.mark.django_db
def test_the_suite_runs_on_postgresql():
    with connection.cursor() as cursor:
        cursor.execute("SELECT version()")
        assert cursor.fetchone()[0].startswith("PostgreSQL")


def test_redis_answers_only_with_its_password(redis_server, broker):
    assert broker.ping()
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", redis_server.port, retry=None).ping()
