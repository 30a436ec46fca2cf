from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from cellwright.common.durations import parse_duration
from controlplane.accounts.models import Scope, User
from controlplane.accounts.tokens import create_token
from controlplane.foundation.errors import CellwrightError


class Command(BaseCommand):
    help = "Print a new API token for a user."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--name", default="create_token", help="Where it will be used.")
        parser.add_argument("--scope", choices=Scope.values, help="Default: all that the user may.")
        parser.add_argument("--expires-in", type=parse_duration, help="Such as 720h.")

    def handle(self, *args: Any, **options: Any) -> None:
        user = User.objects.filter(username=options["username"], is_active=True).first()
        if user is None:
            raise CommandError(f"There is no active user {options['username']!r}.")
        lifetime = options["expires_in"]
        try:
            _, secret = create_token(
                user,
                options["name"][:100],
                actor=None,
                scope=options["scope"],
                expires_at=None if lifetime is None else timezone.now() + lifetime,
            )
        except CellwrightError as error:
            raise CommandError(str(error)) from None
        self.stdout.write(secret)
