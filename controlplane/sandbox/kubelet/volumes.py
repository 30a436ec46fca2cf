"""Provisions PersistentVolumes with no storage behind them. The controller manager binds them."""

from controlplane.sandbox.hardware import PROVISIONER
from controlplane.sandbox.kube import Object
from controlplane.sandbox.kubelet.api import Api

VOLUMES = "/api/v1/persistentvolumes"


async def provision(api: Api, claim: Object) -> None:
    metadata, spec = claim["metadata"], claim["spec"]
    # The controller manager sets this when the class wants a volume made now.
    provisioner = metadata.get("annotations", {}).get("volume.kubernetes.io/storage-provisioner")
    if provisioner != PROVISIONER or spec.get("volumeName"):
        return
    name = f"pvc-{metadata['uid']}"
    volume = {
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
        "spec": {
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": PROVISIONER, "volumeHandle": name},
            "persistentVolumeReclaimPolicy": "Delete",
            **{key: spec[key] for key in ("accessModes", "storageClassName", "volumeMode")},
        },
    }
    await api.call("POST", VOLUMES, volume)


async def reclaim(api: Api, volume: Object) -> None:
    ours = volume["spec"].get("csi", {}).get("driver") == PROVISIONER
    retained = volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete"
    if ours and not retained and volume["status"].get("phase") == "Released":
        await api.call("DELETE", f"{VOLUMES}/{volume['metadata']['name']}")
