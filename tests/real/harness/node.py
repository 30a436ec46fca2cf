"""One real node: kubelet, containerd, crun and kube-proxy, in namespaces of its own.

It sees the host's cgroups and kernel settings read-only, so it enforces no resource limits.
"""

import json

from controlplane.sandbox import programs
from controlplane.sandbox.processes import Process
from tests.real.harness.commands import run, shell
from tests.real.harness.network import HUB, STATE, node_address, pod_subnet

PAUSE_IMAGE = "localhost/pause:1"

CONTAINERD = """
version = 2
root = "{home}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "{home}/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{home}/cni"}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{BinaryName = "{home}/crun"}}
"""

BOOT = """
hostname {name}
umount /sys/fs/cgroup/unified 2>/dev/null || true  # crun refuses a mix of cgroup versions
for path in $(findmnt -rn -t cgroup,cgroup2 -o TARGET); do mount -o remount,bind,ro $path; done
for path in /proc/sys/kernel /proc/sys/vm /proc/sys/fs; do mount --bind -o ro $path $path; done
# The kubelet insists on setting these, so it gets plain files in their place.
for path in vm/overcommit_memory kernel/panic kernel/panic_on_oops; do
    copy=$PWD/$(basename $path); cat /proc/sys/$path >$copy; mount --bind $copy /proc/sys/$path
done

mkdir run log kubelet lib lib-work
mkdir run/{state.name}
mount --rbind {state} run/{state.name}
mount --rbind run /run
mount --bind log /var/log
# An overlay and not an empty folder, because the cache of programs may be in there.
mount -t overlay -o lowerdir=/var/lib,upperdir=lib,workdir=lib-work none /var/lib
mkdir -p /var/lib/kubelet
mount --bind kubelet /var/lib/kubelet
mount --make-rshared /

containerd --config containerd.toml &
{kube_proxy} --kubeconfig {kubeconfig} --conntrack-max-per-core=0 --oom-score-adj=0 \\
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 &
until ctr --address containerd.sock --connect-timeout 1s version >/dev/null; do sleep 0.1; done
{kubelet} --config kubelet.json --kubeconfig {kubeconfig} --node-ip {address} &
wait
"""


class Node:
    def __init__(self, number, kubeconfig, authority, identity):
        self.name = f"node{number}"
        self.address = node_address(number)
        self.home = STATE / self.name
        self._subnet = pod_subnet(number)
        self._write_configuration(authority, identity)
        boot = BOOT.format(
            name=self.name,
            address=self.address,
            state=STATE,
            kubeconfig=kubeconfig,
            kubelet=programs.find("kubelet"),
            kube_proxy=programs.find("kube-proxy"),
        )
        enter = ["nsenter", f"--net=/run/netns/{self.name}"]
        # As a slave, it sees the layers that are mounted for it later.
        unshare = ["unshare", "--mount", "--propagation=slave", "--uts", "--ipc", "--pid"]
        self.process = Process(
            self.name,
            [*enter, *unshare, "--kill-child", "--mount-proc", "sh", "-ec", boot],
            STATE / "logs" / f"{self.name}.log",
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            cwd=self.home,
            is_ready=(self.home / "containerd.sock").exists,
        )

    def start(self):
        inside = f"ip -netns {self.name}"
        shell(f"""
            ip netns add {self.name}
            ip link add {self.name} type veth peer name eth0 netns {self.name}
            ip link set {self.name} master br0 up
            ip route add {self._subnet} via {self.address}
            {inside} link set lo up
            {inside} address add {self.address}/24 dev eth0
            {inside} link set eth0 up
            {inside} route add default via {HUB}
            ip netns exec {self.name} sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
        """)
        self.process.start()

    def ctr(self, *arguments):
        return run("ctr", "--address", self.home / "containerd.sock", "-n", "k8s.io", *arguments)

    @property
    def snapshots(self):
        """The folders in which containerd keeps unpacked layers."""
        return self.home.glob("containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs")

    def _write_configuration(self, authority, identity):
        addresses = {"type": "host-local", "dataDir": "/run/cni", "subnet": self._subnet}
        plugin = {"type": "ptp", "ipam": addresses | {"routes": [{"dst": "0.0.0.0/0"}]}}
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{self.home}/containerd.sock",
            "volumePluginDir": f"{self.home}/volume-plugins",
            "tlsCertFile": str(identity.certificate),
            "tlsPrivateKeyFile": str(identity.key),
            "authentication": {
                "x509": {"clientCAFile": str(authority.root.certificate)},
                "webhook": {"enabled": False},
            },
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%"},
            "localStorageCapacityIsolation": False,
            "clusterDNS": [HUB],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "featureGates": {"KubeletInUserNamespace": True},
        }
        files = {
            "cni/pods.conflist": json.dumps(
                {"cniVersion": "0.4.0", "name": "pods", "plugins": [plugin]}
            ),
            "containerd.toml": CONTAINERD.format(home=self.home, pause=PAUSE_IMAGE),
            "crun": f'#!/bin/sh\nexec {programs.find("crun")} --cgroup-manager=disabled "$@"\n',
            "kubelet.json": json.dumps(kubelet),
        }
        (self.home / "cni").mkdir(parents=True)
        for name, text in files.items():
            (self.home / name).write_text(text)
        (self.home / "crun").chmod(0o755)
