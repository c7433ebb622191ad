# shellcheck shell=bash
# What scripts/sanitize and scripts/fuzz share: the builds with sanitizers, and how to run what is in them.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

export ASAN_SYMBOLIZER_PATH=/usr/bin/llvm-symbolizer-19
export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
# Some tests fork beside running threads, and the child then starts its own.
export TSAN_OPTIONS=halt_on_error=1:die_after_fork=0:external_symbolizer_path=$ASAN_SYMBOLIZER_PATH

# build_instrumented PRESET TARGET...
# Builds those targets, and what the tests in Python need.
build_instrumented() {
  need_build_tools
  need_packages clang-19 libclang-rt-19-dev llvm-19 lld-19
  need_onnx_cases
  build_preset "$@" c2l plugins python
}

# instrumented_python PRESET ARGUMENT...
# Python with the package of that preset. The runtime must be loaded first, and must then find the C++ library to see
# exceptions. Python does not free all at exit, so leaks are left to the C++ programs. ThreadSanitizer cannot see how
# NumPy and ONNX Runtime order their own threads, so it looks only at ours. Its check of lock order follows at most 64
# held locks, and a fork takes those of every living Predictor, so that check too is left to the C++ programs.
instrumented_python() {
  local tree=$PWD/build-$1 runtime=asan
  [[ $1 != sanitize-thread ]] || runtime=tsan
  shift
  LD_PRELOAD="$(clang++-19 --print-file-name="libclang_rt.$runtime-$(uname --machine).so") libstdc++.so.6" \
    ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=$TSAN_OPTIONS:ignore_noninstrumented_modules=1:detect_deadlocks=0 \
    C2L_BUILD_DIR=$tree PYTHONPATH=$tree/python${PYTHONPATH:+:$PYTHONPATH} .venv/bin/python "$@"
}
