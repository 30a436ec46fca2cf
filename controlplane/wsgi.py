import os
from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from controlplane.foundation.collector import settle_heap

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")

application = get_wsgi_application()

# Now, so that forked workers share them, and the first submit is as quick as the next.
import_module(settings.ROOT_URLCONF)
import_module("workloads.spec.workload").WorkloadSpec.model_rebuild()
settle_heap()
