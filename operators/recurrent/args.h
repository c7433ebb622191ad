// The arguments of the cells and of RecurrentNetwork, which devices, Streams and the export read too.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>

#include "caffe2_lite/net/net.h"
#include "operators/nn/activation.h"

namespace caffe2_lite {

// A cell has the first `activations` of f, g and h: GRUReset one, GRUUnit two and LSTMUnit three.
struct CellArgs {
  static constexpr float kNoClip = std::numeric_limits<float>::infinity();

  CellArgs(const Args& args, int activations)
      : clip(args.Float("clip", kNoClip)),
        f(args, "f", "Sigmoid"),
        g(activations > 1 ? args : Args(), "g", "Tanh"),
        h(activations > 2 ? args : Args(), "h", "Tanh"),
        input_forget(activations > 2 && args.Bool("input_forget", false)) {
    C2L_CHECK(clip >= 0, "clip is ", clip, " but must not be negative");
  }

  bool AreUsual() const {
    using enum Activation::Kind;
    return clip == kNoClip && !input_forget && f.function.kind == kSigmoid && g.function.kind == kTanh &&
           h.function.kind == kTanh;
  }

  float clip;  // It bounds the gates but not the cell state.
  NamedActivation f;
  NamedActivation g;
  NamedActivation h;
  bool input_forget;  // The forget gate is 1 - i.
};

struct RecurrenceArgs {
  explicit RecurrenceArgs(const Args& args)
      : step_net(args.GetNet("step_net")), hidden_size(args.Int("hidden_size")), reverse(args.Bool("reverse", false)) {}

  std::shared_ptr<const Net> step_net;
  int64_t hidden_size;
  bool reverse;
};

}  // namespace caffe2_lite
