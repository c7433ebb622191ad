# shellcheck shell=bash
# What every script shares: it runs from the repository's root, and installs what it needs only when that is missing.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The Debian packages that the library, its programs and their tests are built with.
mapfile -t build_packages <scripts/requirements/debian.txt
build_packages+=(libgtest-dev libgmock-dev)
# Only the ImageDecoder plug-in needs these, and is left out without them.
codecs=(libjpeg-dev libpng-dev libtiff-dev libwebp-dev libopenjp2-7-dev libstb-dev)

# Makes pytest use every processor. tests/conftest.py forms the groups. A crash ends the run.
# shellcheck disable=SC2034
in_parallel=(--numprocesses="$(nproc)" --dist=loadgroup --max-worker-restart=0)

say() {
  echo "==> $*" >&2
}

# check NAME COMMAND...
# Runs one of a script's checks. A failure does not stop the script, which ends with conclude.
failed=()
check() {
  local name=$1 start=$SECONDS
  shift
  say "$name"
  "$@" || failed+=("$name")
  ((SECONDS - start < 10)) || say "$name took $((SECONDS - start)) s"
}

conclude() {
  ((${#failed[@]} > 0)) || exit 0
  printf '==> Failed: %s\n' "${failed[@]}" >&2
  exit 1
}

# Scripts may run side by side, so each of the next two functions holds a lock, on a file that it opens for no other use.

# need_packages PACKAGE...
# Installs the Debian packages that are missing. On any other system it only names them.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This system has no apt-get. It needs its own equivalents of: $*"
    return
  fi
  flock 9
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --option DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "Please run as root: apt-get install ${missing[*]}"
      exit 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  say "Installing ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${apt[@]}" update || say "Some package lists could not be updated"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
} 9<scripts/requirements/debian.txt

# need_venv FOLDER REQUIREMENTS
# Makes FOLDER a virtual environment with those requirements, unless it has had them already.
need_venv() {
  local folder=$1 requirements=$2
  local stamp=$folder/installed-${requirements##*/}
  flock 9
  if [[ -x $folder/bin/python ]] && cmp --silent "$requirements" "$stamp"; then
    return
  fi
  need_packages python3-venv
  say "Installing $requirements into $folder"
  [[ -x $folder/bin/pip && -x $folder/bin/python ]] || python3 -m venv --clear "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements"
  cp "$requirements" "$stamp"
} 9<scripts/requirements/python.txt

# need_build_tools
# For a build with the Python package and every plug-in.
need_build_tools() {
  need_packages "${build_packages[@]}" "${codecs[@]}" python3-dev
  need_venv .venv scripts/requirements/python.txt
}

# build_preset PRESET [-DOPTION=VALUE...] TARGET... [-- NINJA_OPTION...]
build_preset() {
  local preset=$1 options=()
  shift
  while [[ $1 == -D* ]]; do
    options+=("$1")
    shift
  done
  cmake --preset "$preset" --log-level=WARNING "${options[@]}" &&
    cmake --build --preset "$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}

# use_build_in FOLDER
# Lets that virtual environment import the package that is built in build/.
use_build_in() {
  local site_packages
  site_packages=$("$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  echo "$PWD/build/python" >"$site_packages/caffe2_lite_build.pth"
}

# need_perf_analyzer
# Unpacks Triton's load generator into build/perf_analyzer, with the CUDA runtime that it links. Later releases than
# this one need a newer glibc than Debian 12's.
need_perf_analyzer() {
  local folder=build/perf_analyzer
  [[ $(uname --machine) == x86_64 ]] || return 0
  need_packages libb64-0d
  [[ -d $folder ]] && return
  say "Unpacking perf_analyzer into $folder"
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --upgrade \
    --target "$folder.new" tritonclient==2.51.0 nvidia-cuda-runtime-cu12==12.9.79
  chmod +x "$folder.new/bin/perf_analyzer"
  mv "$folder.new" "$folder"
}

# need_onnx_cases
# Puts ONNX's backend suites where scripts/models/onnx_cases.py says that they lie.
need_onnx_cases() {
  local version=1.22.0 folder=build/onnx_cases
  need_packages libonnx-testdata
  need_venv .venv scripts/requirements/test.txt
  .venv/bin/python -m scripts.models.onnx_cases >/dev/null
  [[ -d $folder/$version ]] && return
  say "Unpacking the cases of onnx $version into $folder"
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --upgrade \
    --target "$folder/package" "onnx==$version"
  mv "$folder/package/onnx/backend/test/data" "$folder/$version"
  rm -r "$folder/package"
}
