from typing import Any

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.db import transaction

from controlplane.accounts import tokens
from controlplane.accounts.models import User
from controlplane.accounts.users import create_user
from controlplane.foundation.errors import CellwrightError

_TOKEN_NAME = "create_admin"


class Command(BaseCommand):
    help = (
        "Make the first admin from CELLWRIGHT_ADMIN_USERNAME, CELLWRIGHT_ADMIN_PASSWORD and "
        "CELLWRIGHT_ADMIN_TOKEN. It is safe to run at every start: it resets no password."
    )

    def handle(self, *args: Any, **options: Any) -> None:
        if not (settings.ADMIN_PASSWORD or settings.ADMIN_TOKEN):
            if not User.objects.filter(is_superuser=True, is_active=True).exists():
                raise CommandError("Set CELLWRIGHT_ADMIN_PASSWORD, CELLWRIGHT_ADMIN_TOKEN or both.")
            self.stdout.write("There is an admin already.")
            return
        try:
            with transaction.atomic():
                done = self._ensure(settings.ADMIN_USERNAME)
        except CellwrightError as error:
            raise CommandError(str(error)) from None
        self.stdout.write(done)

    def _ensure(self, name: str) -> str:
        user = User.objects.filter(username=name).first()
        done = f"The user {name} exists, and keeps its password." if user else f"Created {name}."
        user = user or self._create(name)
        is_new_token = settings.ADMIN_TOKEN and not tokens.find_token(settings.ADMIN_TOKEN)
        if is_new_token and user.is_admin:
            for earlier in user.tokens.filter(name=_TOKEN_NAME):
                tokens.revoke_token(earlier, actor=None)
            tokens.create_token(user, _TOKEN_NAME, actor=None, secret=settings.ADMIN_TOKEN)
            done += " CELLWRIGHT_ADMIN_TOKEN is now its token."
        return done

    def _create(self, name: str) -> User:
        user = create_user(name, actor=None, admin=True)
        if settings.ADMIN_PASSWORD:
            try:
                validate_password(settings.ADMIN_PASSWORD, user)
            except ValidationError as error:
                errors = " ".join(error.messages)
                raise CommandError(f"CELLWRIGHT_ADMIN_PASSWORD: {errors}") from None
            user.set_password(settings.ADMIN_PASSWORD)
            user.save(update_fields=["password"])
        return user
