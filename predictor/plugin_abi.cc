#include "caffe2_lite/plugin_abi.h"

#include <exception>
#include <string>

#include "predictor/plugin_host/registration.h"

const char* c2l_register_operators(uint32_t abi_version, void (*add_operators)(void*, C2lCall*), void* user) {
  thread_local std::string message;
  try {
    caffe2_lite::plugins::RegisterOperators("the program", abi_version,
                                            [&](C2lCall* call) { add_operators(user, call); });
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}
