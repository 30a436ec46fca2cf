"""Admin forms generated from a spec's schema, so a new field needs no work here."""

from controlplane.foundation.spec_forms.fields import Hint
from controlplane.foundation.spec_forms.form import SpecAdmin, SpecForm

__all__ = ["Hint", "SpecAdmin", "SpecForm"]
