# shellcheck shell=bash
# What scripts/sanitize and scripts/fuzz share: the builds with sanitizers, and how to run what is in them.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

export ASAN_SYMBOLIZER_PATH=/usr/bin/llvm-symbolizer-19
export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:external_symbolizer_path=$ASAN_SYMBOLIZER_PATH

# build_instrumented PRESET TARGET...
build_instrumented() {
  local preset=$1 options=()
  shift
  need_packages clang-19 libclang-rt-19-dev llvm-19 lld-19 "${build_packages[@]}"
  if [[ " $* " == *" python "* ]]; then
    need_packages python3-dev
    need_venv .venv scripts/requirements/python.txt
    need_venv .venv scripts/requirements/test.txt
    need_onnx_cases
    options=(-DC2L_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$PWD/.venv/bin/python")
  fi
  cmake --preset "$preset" --log-level=WARNING "${options[@]}"
  cmake --build --preset "$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}

# instrumented_python ARGUMENT...
# Python with the package of the preset "sanitize". The runtime must be loaded first, and must then find the C++ library
# to see exceptions. Python does not free all at exit, so leaks are left to the C++ programs.
instrumented_python() {
  LD_PRELOAD="$(clang++-19 --print-file-name="libclang_rt.asan-$(uname --machine).so") libstdc++.so.6" \
    ASAN_OPTIONS=detect_leaks=0 C2L_BUILD_DIR=$PWD/build-sanitize \
    PYTHONPATH=$PWD/build-sanitize/python${PYTHONPATH:+:$PYTHONPATH} .venv/bin/python "$@"
}
