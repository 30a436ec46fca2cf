# Runs its arguments as the first process of a container, and passes SIGTERM on to the program.
#
# Signalling the whole process group would not do: it kills the `tee` that a program logs through
# and the data loaders that it has forked, and it makes mpirun kill its ranks within a second.

# Sets name, state, parent, handles (1 if it catches or ignores SIGTERM) and code from /proc/PID/stat.
inspect() {
    read -r stat 2>/dev/null <"/proc/$1/stat" || return
    name=${stat#*\(}
    name=${name%\)*}
    set -- ${stat##*\) }
    state=$1 parent=$2 handles=$(((${31} | ${32}) >> 14 & 1)) code=${50:-0}
}

# By its first argument, since a script's process is named after the script.
is_shell() {
    case $(tr '\0' '\n' <"/proc/$1/cmdline" | head -n 1) in
    sh | */sh | ash | */ash | dash | */dash | bash | */bash | zsh | */zsh) ;;
    *) return 1 ;;
    esac
}

has_children() { case $tree in *" $1:"*) ;; *) return 1 ;; esac; }

# Sorts a process and its descendants into the lists of `stop`. $2 is set below an MPI launcher.
classify() {
    inspect "$1" || return
    case $name in
    ssh | sshd*) held="$held $1" ;;
    mpirun* | mpiexec* | orterun | orted | prte* | hydra_*)
        has_children "$1" || signalled="$signalled $1"
        programs="$programs $1"
        set -- "$1" mpi
        ;;
    *)
        if [ "$handles" = 1 ]; then
            signalled="$signalled $1"
            # A program that handles the signal looks after its own children.
            is_shell "$1" || { programs="$programs $1" && return; }
        elif [ -p "/proc/$1/fd/0" ]; then
            readers="$readers $1"
        elif ! is_shell "$1"; then
            signalled="$signalled $1"
            has_children "$1" || programs="$programs $1"
        elif [ -z "$2" ]; then # the death of a rank's shell would end all the ranks
            kill -STOP "$1" # so that it starts nothing more, and leaves us its child's exit code
            held="$held $1"
        fi
        ;;
    esac
    classify_children "$1" "$2"
}

classify_children() {
    for edge in $tree; do
        [ "${edge%:*}" != "$1" ] || classify "${edge#*:}" "$2"
    done
}

is_running() { inspect "$1" && [ "$state" != Z ]; }

await() { while is_running "$1"; do sleep 0.05; done; }

stop() {
    trap '' TERM INT QUIT
    exec 2>/dev/null
    tree= signalled= programs= held= readers= saved=143
    for process in /proc/[0-9]*; do
        inspect "${process#/proc/}" && tree="$tree $parent:${process#/proc/}"
    done
    classify_children $$
    kill $signalled
    for process in $programs; do
        await "$process"
        inspect "$process" && [ "$code" != 15 ] &&
            saved=$((code & 127 ? 128 + (code & 127) : code >> 8))
    done
    kill -KILL $held
    for process in $signalled; do await "$process"; done
    # Readers of a pipe end by themselves, once they have passed on the program's last lines.
    ticks=0
    for process in $readers; do
        while is_running "$process" && [ $((ticks += 1)) -lt 40 ]; do sleep 0.05; done
    done
    kill $readers
    wait "$program"
    status=$?
    case "$held " in *" $program "*) status=$saved ;; esac
    exit "$status"
}

# The image may name a home that only root can write to, and pip installs programs there.
if [ -n "${CELLWRIGHT_HOME:-}" ]; then
    [ -w "${HOME:-}" ] || export HOME="$CELLWRIGHT_HOME"
    export USER="${USER:-$(id -un)}" PATH="$PATH:$HOME/.local/bin"
fi

# A shell drops variables with names such as a.b, and makes a background job ignore SIGINT.
set -f
IFS='
'
for variable in $(tr '\n\0' '\1\n' </proc/$$/environ | grep -a '^[^=]*[^=A-Za-z0-9_]'); do
    set -- env "$(printf %s "$variable" | tr '\1' '\n')" "$@"
done 2>/dev/null
unset IFS
set +f
if env --default-signal=INT true 2>/dev/null; then
    # By itself, env would take a program for another processor to be a shell script.
    set -- env --default-signal=INT,QUIT /bin/sh -c 'exec "$@"' "$0" "$@"
fi

trap stop TERM INT QUIT
exec 3<&0
"$@" <&3 3<&- &
program=$!
wait "$program"
