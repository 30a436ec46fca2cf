#!/bin/sh
# Starts one pod of an MPI job. Every pod runs an SSH server. The first waits for the others, runs
# the arguments, and then tells the others to end. Signals are left to supervisor.sh.
set -eu

files=$(dirname "$0")
state=$CELLWRIGHT_MPI_STATE
others=$(sed '1d; s/ .*//' "$files/hostfile")
[ -n "$others" ] || exec "$@"

fail() {
    echo "cellwright: $1" >&2
    exit 1
}

find_sshd() { (PATH=$PATH:/usr/sbin:/sbin && command -v sshd); }
if [ -n "${CELLWRIGHT_INSTALL_SSHD:-}" ] && ! find_sshd >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends openssh-server
fi
sshd=$(find_sshd) || fail "an MPI image needs sshd (openssh-server)."
ssh=$(command -v ssh) || fail "an MPI image needs ssh (openssh-client)."
id -un >/dev/null 2>&1 ||
    fail "SSH needs a user with the id $(id -u) in the image."
[ "$(id -u)" != 0 ] || mkdir -p /run/sshd

# SSH refuses keys that others can read, and a mounted Secret is readable by its group.
(umask 077 && cat "$files/client_key" >"$state/client_key" && cat "$files/host_key" >"$state/host_key")
echo "gang $(cat "$files/host_key.pub")" >"$state/known_hosts"

cat >"$state/ssh_config" <<END
Host $(sed 's/ .*//' "$files/hostfile" | tr '\n' ' ')
    Port $CELLWRIGHT_SSH_PORT
    IdentityFile $state/client_key
    IdentitiesOnly yes
    HostKeyAlias gang
    UserKnownHostsFile $state/known_hosts
    StrictHostKeyChecking yes
    CheckHostIP no
    BatchMode yes
    ConnectTimeout 10
    ServerAliveInterval 30
END

# Every launcher looks for ssh on the PATH, whereas each has its own way to pass options.
mkdir -p "$state/bin"
printf '#!/bin/sh\nexec "%s" -F "%s" "$@"\n' "$ssh" "$state/ssh_config" >"$state/bin/ssh"
chmod +x "$state/bin/ssh"
export PATH="$state/bin:$PATH" CELLWRIGHT_WORKDIR="$PWD"

# A session would start with none of the container's variables, and in another folder.
(umask 077 && export -p >"$state/session")
cat >>"$state/session" <<'END'
cd "$CELLWRIGHT_WORKDIR"
exec /bin/sh -c "${SSH_ORIGINAL_COMMAND:-/bin/sh}"
END

cat >"$state/sshd_config" <<END
Port $CELLWRIGHT_SSH_PORT
${CELLWRIGHT_SSH_ADDRESS:+ListenAddress $CELLWRIGHT_SSH_ADDRESS}
HostKey $state/host_key
AuthorizedKeysFile $files/client_key.pub
AuthenticationMethods publickey
ForceCommand /bin/sh $state/session
PidFile none
StrictModes no
MaxStartups 1000
LogLevel ERROR
END
"$sshd" -D -e -f "$state/sshd_config" &
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT

if [ "$CELLWRIGHT_MPI_INDEX" != 0 ]; then
    until [ -e "$state/done" ]; do
        kill -0 "$server" 2>/dev/null || fail "the SSH server has stopped."
        sleep 1
    done
    exit 0
fi

# Runs a command on a pod, trying for as many seconds as given while the pod cannot be reached.
reach() {
    deadline=$(($(date +%s) + $1))
    until ssh -n "$2" "$3" 2>"$state/error"; do
        [ "$(date +%s)" -lt "$deadline" ] || fail "cannot reach $2: $(cat "$state/error")"
        sleep 1
    done
}

for host in $others; do reach 1800 "$host" true; done

# After a failure the whole Job is stopped, so the others need not be told.
"$@"
for host in $others; do reach 60 "$host" 'touch "$CELLWRIGHT_MPI_STATE/done"'; done
