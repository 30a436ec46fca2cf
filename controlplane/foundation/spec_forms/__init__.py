"""Admin forms that are made from a spec's schema, so a new field needs no work here."""

from controlplane.foundation.spec_forms.form import SpecAdmin, SpecForm

__all__ = ["SpecAdmin", "SpecForm"]
