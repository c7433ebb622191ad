// What holds for every model of the process.
#pragma once

#include <filesystem>

namespace caffe2_lite {

// Loads a plug-in, as Options::plugins does, unless the process has it already.
void LoadPlugin(const std::filesystem::path& path);

// From now on, each thread that works on a load or a call calls `handler` about every 50 ms. To stop that work the
// handler throws Interrupted, or what is no Error, and that reaches the caller. It is how an interpreter sees its
// signals.
void SetInterruptHandler(void (*handler)());

}  // namespace caffe2_lite
