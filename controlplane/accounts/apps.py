from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "controlplane.accounts"

    def ready(self) -> None:
        from django.contrib.auth.signals import user_logged_in, user_logged_out
        from django.db.models.signals import post_migrate

        from controlplane.accounts import append_only, audit, teams
        from controlplane.foundation.kinds import Kind, Stage, register

        register(Kind("Team", teams.apply_team, Stage.DEFINITIONS))
        user_logged_in.connect(audit.record_sign_in)
        user_logged_out.connect(audit.record_sign_out)
        post_migrate.connect(append_only.protect_after_migrating, sender=self)
