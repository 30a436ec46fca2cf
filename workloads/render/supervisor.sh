# Runs its arguments as the first process of a container, and passes SIGTERM on to the program.
#
# Signalling the whole process group would not do: it kills the `tee` that a program logs through
# and the data loaders that it has forked, and it makes mpirun kill its ranks within a second.

# Sets name, state, parent, ignored (a mask), handles (catches or ignores SIGTERM) and code.
inspect() {
    read -r stat 2>/dev/null <"/proc/$1/stat" || return
    name=${stat#*\(}
    name=${name%\)*}
    set -- ${stat##*\) }
    state=$1 parent=$2 ignored=${31} handles=$(((${31} | ${32}) >> 14 & 1)) code=${50:-0}
}

# By its first argument, since a script's process is named after the script.
is_shell() {
    case $(tr '\0' '\n' <"/proc/$1/cmdline" | head -n 1) in
    sh | */sh | ash | */ash | dash | */dash | bash | */bash | zsh | */zsh) ;;
    *) return 1 ;;
    esac
}

children() { for edge in $tree; do [ "${edge%:*}" != "$1" ] || echo "${edge#*:}"; done; }
is_running() { inspect "$1" && [ "$state" != Z ]; }
await() { while is_running "$1"; do sleep 0.05; done; }

# A shell that is held starts nothing more, and leaves us its child's exit code.
hold() { kill -STOP "$1" && held="$held $1"; }

# Sorts a process and its descendants into the lists of `signal`. $2 is set below an MPI launcher.
classify() {
    inspect "$1" || return
    case $name in
    ssh | sshd*) held="$held $1" ;;
    mpirun* | mpiexec* | orterun | orted | prte* | hydra_*)
        [ -n "$(children "$1")" ] || signalled="$signalled $1"
        programs="$programs $1"
        set -- "$1" mpi
        ;;
    *)
        if is_shell "$1"; then
            classify_shell "$1" "$2" "$handles" "$ignored" "$programs"
            return
        elif [ "$handles" = 1 ]; then # it looks after its own children
            signalled="$signalled $1" programs="$programs $1"
            return
        elif [ -p "/proc/$1/fd/0" ]; then
            readers="$readers $1"
        else
            signalled="$signalled $1"
            [ -n "$(children "$1")" ] || programs="$programs $1"
        fi
        ;;
    esac
    for child in $(children "$1"); do classify "$child" "$2"; done
}

# $3 and $4 are the shell's `handles` and `ignored`, and $5 the programs that were found before it.
classify_shell() {
    for child in $(children "$1"); do
        inspect "$child" || continue
        # A background job ignores SIGQUIT. That shows unless the shell itself is one.
        if [ $((ignored & 4 && !($4 & 2))) = 0 ]; then
            classify "$child" "$2"
        elif [ "$3" = 1 ]; then # the script's trap comes first
            later="$later $child"
        elif [ $((ignored >> 14 & 1)) = 0 ]; then
            classify "$child" "$2"
        fi
    done
    if [ "$programs" != "$5" ]; then
        [ -n "$2" ] || hold "$1" # a rank's shell goes on: its death would end all the ranks
    elif [ "$3" = 0 ] && [ -p "/proc/$1/fd/0" ]; then
        readers="$readers $1"
    else
        signalled="$signalled $1"
    fi
}

# Stops the programs among these processes and their descendants, and then the shells around them.
signal() {
    tree= signalled= programs= held= later=
    for process in /proc/[0-9]*; do
        inspect "${process#/proc/}" && tree="$tree $parent:${process#/proc/}"
    done
    for process in ${*:-$(children $$)}; do classify "$process"; done
    kill $signalled
    for process in $programs; do
        await "$process"
        inspect "$process" && [ "$code" != 15 ] &&
            saved=$((code & 127 ? 128 + (code & 127) : code >> 8))
    done
    kill $held
    kill -CONT $held
    for process in $signalled $held; do await "$process"; done
    [ -z "$later" ] || signal $later
}

stop() {
    trap '' TERM INT QUIT
    exec 2>/dev/null
    readers= saved=143 ticks=0
    signal
    # Readers of a pipe end by themselves, once they have passed on the program's last lines.
    for process in $readers; do
        while is_running "$process" && [ $((ticks += 1)) -lt 40 ]; do sleep 0.05; done
    done
    kill $readers
    wait "$program"
    status=$?
    exit $((status == 143 ? saved : status))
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
