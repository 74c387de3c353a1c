# shellcheck shell=bash disable=SC2034
# What the commands of tools/dev need, and how it is installed.

# Each need is "Debian package:kind:what to look for".
build_needs=(
    g++:program:c++ meson:program:meson ninja-build:program:ninja pkgconf:program:pkg-config
    libpmix-dev:library:pmix libevent-dev:library:libevent_core libsodium-dev:library:libsodium
    libhwloc-dev:library:hwloc libfmt-dev:library:fmt
    libcli11-dev:library:CLI11 nlohmann-json3-dev:library:nlohmann_json
    libibverbs-dev:library:libibverbs make:program:make # GCC links in parallel through make.
)
run_needs=(openmpi-bin:program:mpirun iproute2:program:ip)
quick_test_needs=(
    libopenmpi-dev:library:ompi python3-pytest:module:pytest python3-pytest-xdist:module:xdist
    catch2:library:catch2 groff-base:program:groff libfabric-dev:library:libfabric
)
guest_needs=(
    qemu-system-x86:program:qemu-system-x86_64 busybox-static:files:/usr/share/doc/busybox-static
    cpio:program:cpio kmod:program:depmod xz-utils:program:xz
    ibverbs-providers:files:/etc/libibverbs.d/rxe.driver
)
test_needs=(
    "${quick_test_needs[@]}" "${guest_needs[@]}" netpipe-openmpi:program:NPopenmpi hpcc:program:hpcc
    "libcoarrays-openmpi-dev:files:/usr/lib/*/open-coarrays/openmpi/bin/*-tests"
    mpich:program:mpiexec.hydra slurmctld:program:slurmctld slurmd:program:slurmd
    slurm-client:program:srun munge:program:munged nftables:program:nft
    environment-modules:program:modulecmd
)
package_needs=(
    debhelper:program:dh build-essential:files:/usr/share/build-essential git:program:git
    libopenmpi-dev:library:ompi catch2:library:catch2 libfabric-dev:library:libfabric
)
fuzz_needs=(clang:program:clang++ "libclang-rt-dev:files:/usr/lib/llvm-*/lib/clang/*/lib/linux/*fuzzer*")
lint_needs=(
    libopenmpi-dev:library:ompi libfabric-dev:library:libfabric
    catch2:library:catch2 git:program:git clang-format:program:clang-format
    clang-tidy:program:clang-tidy shellcheck:program:shellcheck python3-flake8:module:flake8
    mypy:module:mypy
)
python=/usr/bin/python3 # The system's, which sees the system's packages.

is_present() {
    case $1 in
        program) command -v "$2" ;;
        library) pkg-config --exists "$2" ;;
        files) compgen -G "$2" ;;
        module) "$python" -c "import $2" ;;
    esac >/dev/null 2>&1
}

require() {
    local need package kind name packages=() names=() as_root=()
    for need; do
        IFS=: read -r package kind name <<<"$need"
        is_present "$kind" "$name" || { packages+=("$package") && names+=("$name ($kind)"); }
    done
    ((${#packages[@]})) || return 0

    ((EUID == 0)) || as_root=(sudo)
    if ! grep -qsx ID=debian /etc/os-release || ! is_present program "${as_root[0]:-apt-get}"; then
        printf 'Missing: %s\n' "${names[@]}" >&2
        echo "On Debian, as root: apt-get install ${packages[*]}" >&2
        exit 1
    fi
    echo "Installing missing packages: ${packages[*]}"
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${packages[@]}" >/dev/null
}

# Debian 12 has neither Open MPI 5, with prterun and UCX 1.22, nor MPICH 5, nor an Open MPI 4.1 with CUDA
# and a PMIx of its own, so those are conda-forge's.
fetch_peer() {
    [[ -d build/peers/$1 ]] ||
        micromamba create --quiet --yes -p "$PWD/build/peers/$1" -c conda-forge "${@:2}" >/dev/null
}
