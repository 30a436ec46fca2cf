import pytest
from django.db import IntegrityError, OperationalError, connection, transaction

from controlplane.foundation.models import ReconcileRequest
from controlplane.foundation.queries import prepared, statements


def ask(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall() if cursor.description else None


def prepared_as(marker):
    kept = ask("SELECT name, statement FROM pg_prepared_statements")
    return [name for name, statement in kept if marker in statement]


def test_lists_of_any_length_share_one_statement_on_the_server(db):
    @prepared
    def keys(models):
        return ReconcileRequest.objects.filter(model__in=models, key__gt=5).values_list(
            "key", flat=True
        )

    ReconcileRequest.objects.create(model="b", key=7)
    assert [keys(list("abcdef"[:length])) for length in (1, 2, 6)] == [[], [7], [7]]
    assert len(prepared_as('"foundation_reconcilerequest"."key" >')) == 1


def test_a_plan_for_an_empty_table_does_not_outlast_its_filling(db, monkeypatch):
    monkeypatch.setattr(statements, "PLAN_SECONDS", 3600)
    ask("CREATE TEMP TABLE filling (id int PRIMARY KEY); INSERT INTO filling VALUES (0)")
    ask("ANALYZE filling")

    def plan():
        for _ in range(10):
            assert statements.fetch("SELECT id FROM filling WHERE id = %s", [0]) == [(0,)]
        (name,) = prepared_as("FROM filling")
        return ask(f"EXPLAIN EXECUTE {name}(0)")[0][0]

    assert "Seq Scan" in plan()
    ask("INSERT INTO filling SELECT generate_series(1, 5000)")
    assert "Seq Scan" in plan()
    monkeypatch.setattr(statements, "PLAN_SECONDS", 0)
    assert "Index" in plan()


def test_a_failed_change_undoes_its_transaction(db):
    insertion = "INSERT INTO foundation_reconcilerequest (model, key) VALUES (%s, %s)"
    with transaction.atomic():
        assert statements.change(insertion, ["a", 1], ["a", 2]) == 2
        with pytest.raises(IntegrityError):
            statements.change(insertion, ["a", None])
    assert not ReconcileRequest.objects.exists()


def test_a_new_connection_starts_afresh(transactional_db):
    for _ in range(3):
        assert statements.fetch("SELECT %s + 1", [1]) == [(2,)]
    with pytest.raises(OperationalError):
        statements.fetch("SELECT pg_terminate_backend(pg_backend_pid())", [])
    connection.close()
    assert statements.fetch("SELECT %s + 1", [1]) == [(2,)]
