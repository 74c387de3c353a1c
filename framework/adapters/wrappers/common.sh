# shellcheck shell=sh disable=SC2030,SC2031,SC2034,SC2154
# What ferry-openmpi and ferry-mpich share. The build puts it into each, after `ferry_loader`,
# `ferry_self` and `ferry_providers` have been set. A variable that the user has exported would reach
# the job with the value that it gets here. So every other is set only in a subshell.

# These two set `mpi` to the name of the MPI that a file belongs to, and fail if they find none.
identify_launcher() {
    version=$("$1" --version 2>&1 </dev/null) || true
    case $version in
        *"(Open MPI) "[0-9]* | *"(OpenRTE) "[0-9]*)
            version=${version#*") "}
            mpi="Open MPI ${version%%[!0-9.]*}"
            ;;
        *"Intel(R) MPI"*) mpi="Intel MPI" ;;
        *HYDRA*) mpi=MPICH ;;
        *) return 1 ;;
    esac
}

# The dynamic loader lists a program's libraries in a third of the time that ldd takes.
identify_program() {
    libraries=$("$ferry_loader" --list "$1" 2>&1) || true
    case $libraries in
        *libopen-pal.so.40*) mpi="Open MPI 4" ;;
        *libopen-pal.so.80*) mpi="Open MPI 5" ;;
        *libopen-pal.so*) mpi="Open MPI of another version" ;;
        *"libmpi.so.40: "*) mpi="Open MPI" ;;
        *libmpi.so* | *libmpich* | *libmpi_*) mpi="MPICH or another MPI" ;;
        *) return 1 ;;
    esac
}

# Prints the path of the MPI library among `libraries`, if the loader has found it.
mpi_library() {
    printf '%s\n' "$libraries" | sed -nE 's/^\slib(mpi|mpich|mpi_abi)\.so\S* => (.*) \(.*/\2/p' | head -n 1
}

# Runs the function `$1` for each launcher among the other words and for the first MPI program, until
# it fails. It can use `word`, `file`, `mpi` and, for a program, `libraries`. Launchers differ in
# their options, so each word that names an executable is looked at.
for_each_mpi() (
    visit=$1
    shift
    for word; do
        file=./$word
        libraries=
        if command -v -- "$word" >/dev/null; then file=$(command -v -- "$word"); fi
        if [ ! -f "$file" ] || [ ! -x "$file" ]; then continue; fi
        case ${word##*/} in
            mpirun | mpiexec | orterun | mpirun.openmpi | mpiexec.openmpi | mpirun.mpich | \
                mpiexec.mpich | mpiexec.hydra)
                if identify_launcher "$file"; then "$visit" || return; fi
                ;;
            *)
                if identify_program "$file"; then
                    "$visit"
                    return
                fi
                ;;
        esac
    done
)

# Says why the MPI of `word` runs without ferry, and fails.
refuse() {
    printf '%s: %s belongs to %s, whose own transports are used in place of ferry: %s\n' "${ferry_self##*/}" \
        "$(printf %s "$word" | tr -c '[:print:]' '?')" "$mpi" "$1" >&2
    return 1
}

# Fails, and says so, if the file is missing.
require_plugin() {
    [ ! -e "$1" ] || return 0
    echo "${ferry_self##*/}: The MPI's own transports are used in place of ferry, since its plugin is not" \
        "installed on $(uname -n) in ${1%/*}." >&2
    return 1
}

# Prints NAME=VALUE for each variable that the wrapper sets where the user has set none.
list_variables() {
    env -i PATH="$PATH" "$ferry_self" env | grep -E '^(OMPI_MCA|FI|MPIR|I_MPI)_' | sort
}

select_provider() {
    export FI_PROVIDER=ferry FI_FERRY_FOR_MPI=1
    export FI_PROVIDER_PATH="$ferry_providers${FI_PROVIDER_PATH:+:$FI_PROVIDER_PATH}"
}
