# shellcheck shell=bash
# Sourced by the other scripts. It installs what is missing on Debian or Ubuntu, and builds into $build.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
build=$(realpath -m "${FDK_BUILD_DIR:-build}")
# A build folder that exists keeps its generator.
export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}

# Usage: stage NAME COMMAND...
# Runs the command, and prints how long it took.
stage() {
    local TIMEFORMAT="== $1: %0R s (CPU: %0U s user, %0S s system)"
    time "${@:2}"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install=(apt-get install -qq -y --no-install-recommends)

# Prints the NVIDIA driver's packages that apt would install, upgrade or remove along with these. Every package of
# NVIDIA's counts as one, unless it is known to be part of the toolkit.
driver_packages_moved_by() {
    local plan
    plan=$("${apt_install[@]}" --simulate "$@") || return
    awk '$1 == "Inst" || $1 == "Remv" || $1 == "Purg" {
        sub(/:.*/, "", $2)
        if ($2 ~ /nvidia|cuda|^libnv(cuvid|optix)/ &&
            $2 !~ /^(nvidia-(cuda-(toolkit.*|dev|gdb)|profiler|opencl-dev)|libnvidia-ml-dev|libcudart[0-9.]*)$/)
            printf "%s ", $2
    }' <<<"$plan"
}

# Fails without installing anything if that would touch the driver: a library of another version than the running
# kernel module makes the GPUs unusable.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here; assuming that the likes of these are installed: $*" >&2
        return
    fi
    local package missing=() drivers
    for package; do
        [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    [ -n "${has_package_lists:-}" ] || as_root apt-get update -qq || return
    has_package_lists=1
    drivers=$(driver_packages_moved_by "${missing[@]}") || return
    if [ -n "$drivers" ]; then
        echo "Not installing ${missing[*]}, since apt would change the NVIDIA driver's packages: $drivers" >&2
        return 1
    fi
    as_root env DEBIAN_FRONTEND=noninteractive "${apt_install[@]}" "${missing[@]}"
}

# Usage: install_wheels FOLDER PIP_ARGUMENT...
install_wheels() {
    install_packages python3-venv ca-certificates
    [ -x "$1/bin/pip" ] || python3 -m venv "$1"
    "$1/bin/pip" install --quiet --no-compile --disable-pip-version-check "${@:2}"
}

# NVIDIA's wheels hold a whole compiler, need no root, and leave the driver alone.
install_cuda_13() {
    install_wheels "$build/cuda" 'cuda-toolkit[nvcc,nvvm,crt,cccl,cudart]==13.0.2'
    local root
    root=$(echo "$build"/cuda/lib/python*/site-packages/nvidia/cu13)
    # They lack the names that nvcc and CMake look for.
    ln -sfn lib "$root/lib64"
    ln -sf libcudart.so.13 "$root/lib/libcudart.so"
    export CUDACXX=$root/bin/nvcc
}

# It depends on the driver's libraries, so it is installed only where apt finds those in place already.
install_distributions_cuda() {
    [[ $(apt-cache policy nvidia-cuda-toolkit 2>/dev/null) =~ Candidate:\ [0-9] ]] || return
    # An installed Clang would satisfy apt, but Debian's nvcc looks only for a g++ of its own time.
    local compilers
    mapfile -t compilers < <(apt-cache depends nvidia-cuda-toolkit | grep -om1 'g++-[0-9]*')
    install_packages nvidia-cuda-toolkit "${compilers[@]}"
}

has_cuda_toolkit() {
    [ -n "${CUDACXX:-}" ] || PATH=$PATH:/usr/local/cuda/bin:/opt/cuda/bin command -v nvcc >/dev/null
}

# The driver is the machine's own affair. Where one runs and there is no toolkit, this gets one that suits it.
install_cuda_if_useful() {
    local cards
    if has_cuda_toolkit ||
        ! cards=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null); then
        return
    fi
    if awk -F, '$1 + 0 < 580 || $2 + 0 < 7.5 { exit 1 }' <<<"$cards"; then
        install_cuda_13
    elif ! install_distributions_cuda; then
        echo "This driver or card needs CUDA 12 or older. Install it from NVIDIA without the driver (the package" \
            "cuda-toolkit-12-9, or the runfile with --toolkit) and run this again. Building for the CPU meanwhile." >&2
    fi
}

install_build_tools() {
    install_packages build-essential cmake ninja-build pkg-config libtiff-dev libcjson-dev libexpat1-dev libpng-dev \
        zlib1g-dev libdeflate-dev libisal-dev
}

install_test_tools() {
    local packages=(
        libcmocka-dev libopenmpi-dev openmpi-bin python3-numpy python3-pytest python3-tifffile
        # Other programs' readers, which check the volumes.
        python3-zarr teem-apps
        # For power cuts, and for a run's peak memory.
        strace time
        # For the man pages and the schema.
        git man-db python3-jsonschema
        # For the Python package's gradients, LinearOperator and examples.
        python3-torch python3-scipy python3-pil
    )
    install_packages "${packages[@]}"
    local wheels=$build/test-wheels requirements=scripts/test-requirements.txt
    if ! cmp -s "$requirements" "$wheels/installed.txt"; then
        rm -rf "$wheels"
        if install_wheels "$build/venv" --no-deps --target "$wheels" --requirement "$requirements"; then
            cp "$requirements" "$wheels/installed.txt"
        else
            echo "SimpleITK and nibabel could not be installed, so the tests that need them are skipped." >&2
        fi
    fi
    export PYTHONPATH=$wheels${PYTHONPATH:+:$PYTHONPATH}
}

# The tests start Slurm's daemons for themselves, on loopback.
install_slow_test_tools() {
    install_packages imagej xvfb xauth slurmctld slurmd slurm-client munge
}

install_linters() {
    # Another clang-format would lay the code out differently.
    install_packages clang-format-14 clang-tidy-14 shellcheck git
    install_wheels "$build/venv" --requirement scripts/lint-requirements.txt
}

# Usage: configure CMAKE_OPTION...
configure() {
    install_build_tools
    install_cuda_if_useful
    cmake -S . -B "$build" "$@"
}

# Usage: build_targets FOLDER TARGET...
build_targets() {
    cmake --build "$1" --parallel "$(nproc)" --target "${@:2}"
}

# Usage: build_sanitized address|thread TARGET...
# Builds into $build/address or $build/thread. The first serves the fuzzers too.
build_sanitized() {
    install_build_tools
    install_packages clang-14 libclang-rt-14-dev llvm-14 libcmocka-dev
    local fuzzes=OFF
    [ "$1" != address ] || fuzzes=ON
    cmake -S . -B "$build/$1" -DCMAKE_C_COMPILER=clang-14 -DFDK_SANITIZE="$1" -DFDK_FUZZ=$fuzzes \
        -DFDK_WARNINGS_AS_ERRORS=ON
    build_targets "$build/$1" "${@:2}"
}

# Usage: run_tests FOLDER CTEST_OPTION...
run_tests() {
    ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure --no-tests=error "${@:2}"
}
