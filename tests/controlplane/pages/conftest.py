import pytest

from benchmarks import seed_data
from controlplane.accounts.models import User


@pytest.fixture
def paths(db):
    """Fills the database with 192 GPUs and their history, and gives the path of every page."""
    seed_data.seed(192, 200)
    return seed_data.page_paths()


@pytest.fixture
def sign_in(client):
    def as_user(username):
        client.force_login(User.objects.get(username=username))
        return client

    return as_user
