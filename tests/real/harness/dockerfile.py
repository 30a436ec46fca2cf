"""Build the project's Dockerfile, unchanged, on a base image of our own."""

import json
import re
import shutil
import tempfile
from pathlib import Path

from tests.real.harness import layers
from tests.real.harness.commands import CONTAINED, shell
from tests.real.harness.images import PATH

BUILD = """
# buildah leaves locks and caches in these, wherever its storage is.
for path in /etc /var/cache /var/lib; do
    mkdir -p upper$path work$path
    mount -t overlay -o lowerdir=$path,upperdir=upper$path,workdir=work$path none $path
done
mkdir root
buildah="buildah --root $PWD/storage --runroot $PWD/run --storage-driver overlay"

base=$($buildah from scratch)
cp -a "$DEBIAN/." "$WHEELS/." "$($buildah mount $base)"
$buildah config --env "$IMAGE_PATH" $base
$buildah commit --rm $base "$BASE_NAME"

$buildah build --isolation chroot --pull-never --tag built "$CHECKOUT"
cp -a "$($buildah mount "$($buildah from --pull-never built)")/." root
$buildah inspect --type image built >image.json
"""


def build_and_load(images, name):
    (base,) = set(re.findall(r"^FROM (\S+)", (layers.ROOT / "Dockerfile").read_text(), re.M))
    folder = Path(tempfile.mkdtemp(prefix="dockerfile-"))
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": folder, "TMPDIR": folder}
    env |= {"DEBIAN": layers.DEBIAN.path, "WHEELS": layers.WHEELS.path, "CHECKOUT": layers.ROOT}
    env |= {"BASE_NAME": base, "IMAGE_PATH": PATH}
    shell(BUILD, prefix=CONTAINED, cwd=folder, env=env)
    shutil.rmtree(folder / "storage")
    config = json.loads((folder / "image.json").read_text())["OCIv1"]["config"]
    return images.load(name, [folder / "root"], **config)
