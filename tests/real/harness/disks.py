"""PersistentVolumes that are folders, which the test and every node can reach."""

import tempfile
import uuid
from pathlib import Path

from tests.support.waiting import wait_for

SIZE = "1Ti"


class Disks:
    """Each folder starts like a new disk: empty, and root's, with mode 755."""

    def __init__(self, kube):
        self._kube = kube

    def claim(self, name, *, access_modes=("ReadWriteMany",), namespace="default"):
        """Make a bound claim, and return its folder."""
        folder = self.volume(access_modes=access_modes)
        spec = {"storageClassName": "", "volumeName": folder.name, "accessModes": access_modes}
        self._kube.create(
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
            | {"metadata": {"name": name, "namespace": namespace}}
            | {"spec": spec | {"resources": {"requests": {"storage": SIZE}}}}
        )
        return self.folder_of(name, namespace)

    def storage_class(
        self, name="local", *, access_modes=("ReadWriteOnce", "ReadWriteMany"), default=True, size=4
    ):
        """Make a class that can bind `size` claims. `folder_of` finds their folders."""
        annotations = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
        self._kube.create(
            {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
            | {"metadata": {"name": name, "annotations": annotations}}
            | {"provisioner": "kubernetes.io/no-provisioner"}
        )
        for _ in range(size):
            self.volume(access_modes=access_modes, storage_class=name)
        return name

    def volume(self, *, access_modes=("ReadWriteMany",), storage_class=""):
        """Make a volume with no claim, and return its folder, which has the volume's name."""
        folder = Path(tempfile.mkdtemp()) / f"disk-{uuid.uuid4().hex[:8]}"
        folder.mkdir()
        folder.chmod(0o755)
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        spec = {
            # The kubelet applies fsGroup to a `local` volume, and never to a `hostPath`.
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
            "capacity": {"storage": SIZE},
            "accessModes": access_modes,
            "storageClassName": storage_class,
        }
        self._kube.create(
            {"apiVersion": "v1", "kind": "PersistentVolume"}
            | {"metadata": {"name": folder.name}, "spec": spec}
        )
        return folder

    def folder_of(self, claim, namespace="default"):
        """Wait until the claim is bound."""

        def volume_name():
            found = self._kube.get("PersistentVolumeClaim", claim, namespace)
            return found and found["status"]["phase"] == "Bound" and found["spec"]["volumeName"]

        name = wait_for(volume_name, f"the claim {claim} to be bound")
        return Path(self._kube.get("PersistentVolume", name)["spec"]["local"]["path"])
