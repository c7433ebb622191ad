// The steps of recurrent nets. operators/recurrent/cells.cc describes the cells.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/activation.h"
#include "operators/cuda/kernels/block.h"
#include "operators/cuda/kernels/elements.h"

namespace caffe2_lite::cuda {

// A number for each gate of one hidden unit.
struct Gates {
  struct Add {
    C2L_HOST_DEVICE Gates operator()(const Gates& a, const Gates& b) const {
      return {{a.at[0] + b.at[0], a.at[1] + b.at[1], a.at[2] + b.at[2], a.at[3] + b.at[3]}};
    }
  };

  // From a matrix with `count` blocks of `hidden` columns. The other gates are zero, and so are all if it is null.
  C2L_HOST_DEVICE static Gates Read(DType dtype, const void* data, int count, int64_t hidden, int64_t row,
                                    int64_t unit) {
    const auto gate = [&](int g) {
      return data != nullptr && g < count ? LoadFloat(dtype, data, (row * count + g) * hidden + unit) : 0;
    };
    return {{gate(0), gate(1), gate(2), gate(3)}};
  }

  float at[4];
};

struct CellRule {
  C2L_HOST_DEVICE float Clipped(float x) const { return x < -clip ? -clip : x > clip ? clip : x; }
  C2L_HOST_DEVICE float Gate(float x) const { return f(Clipped(x)); }

  // Updates the cell state, and returns the output.
  C2L_HOST_DEVICE float Lstm(const Gates& sums, const Gates& peepholes, float& cell) const {
    const auto gate = [&](int i) { return Gate(sums.at[i] + (peepholes.at[i] != 0 ? peepholes.at[i] * cell : 0)); };
    const float input = gate(0);
    cell = (input_forget ? 1 - input : gate(2)) * cell + input * g(Clipped(sums.at[3]));
    return gate(1) * h(cell);
  }

  C2L_HOST_DEVICE float ResetGate(const Gates& x, const Gates& r) const { return Gate(x.at[1] + r.at[1]); }

  // `recurrent` is the state's part of the candidate, after the reset gate.
  C2L_HOST_DEVICE float Gru(const Gates& x, const Gates& r, float recurrent, float state) const {
    const float z = Gate(x.at[0] + r.at[0]);
    return z * state + (1 - z) * g(Clipped(x.at[2] + recurrent));
  }

  Activation f = {Activation::Kind::kSigmoid};
  Activation g = {Activation::Kind::kTanh};
  Activation h = {Activation::Kind::kTanh};
  float clip = scalar::kHighest<float>;
  bool input_forget = false;
};

// LSTMUnit, GRUUnit or GRUReset.
struct Cell {
  enum class Kind : uint8_t { kLstm, kGru, kGruReset };
  enum Buffer : uint8_t { kX, kR, kState, kExtra, kOutput, kNewCell };  // kExtra is P or the candidate, or null.

  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t i) {
      const Gates x = Gates::Read(dtype, buffers[kX], kind == Kind::kLstm ? 4 : 3, hidden, i / hidden, i % hidden);
      const Gates r = Gates::Read(dtype, buffers[kR], r_gates, hidden, i / hidden, i % hidden);
      float state = LoadFloat(dtype, buffers[kState], i);
      float output = 0;
      if (kind == Kind::kLstm) {
        output = rule.Lstm(Gates::Add()(x, r), Gates::Read(dtype, buffers[kExtra], 3, hidden, 0, i % hidden), state);
        StoreFloat(dtype, buffers[kNewCell], i, state);
      } else if (kind == Kind::kGruReset) {
        output = rule.ResetGate(x, r) * state;
      } else {
        const bool is_given = buffers[kExtra] != nullptr;
        output =
            rule.Gru(x, r, is_given ? LoadFloat(dtype, buffers[kExtra], i) : rule.ResetGate(x, r) * r.at[2], state);
      }
      StoreFloat(dtype, buffers[kOutput], i, output);
    });
  }

  uint32_t count;
  uint32_t hidden;
  DType dtype;
  Kind kind;
  int r_gates;
  CellRule rule;
};

// Where a RecurrentNetwork is in its sequence.
struct StepPosition {
  // Whether the sample has not ended. `lengths` may be null.
  C2L_HOST_DEVICE bool IsActive(const void* lengths, uint32_t sample, Fault& fault) const {
    if (lengths == nullptr) return true;
    const auto length = Load<int64_t>(lengths_type, lengths, sample);
    if (length < 0 || length > steps) fault.Report(Fault::Kind::kSequenceLength, length, steps);
    return t < length;
  }

  uint32_t batch;
  uint32_t hidden;
  DType dtype;
  DType lengths_type;
  int64_t steps;
  int64_t t;
};

// Takes one state from a step's result, for the samples that have not ended.
struct AdvanceState : StepPosition {
  enum Buffer : uint8_t { kResult, kBefore, kAfter, kY, kLengths };  // kY is this step's, and may be null.

  Geometry geometry() const { return ElementGeometry(batch * hidden); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, batch * hidden, [&](uint32_t i) {
      const bool is_active = IsActive(buffers[kLengths], i / hidden, *buffers.fault);
      const float state = LoadFloat(dtype, buffers[is_active ? kResult : kBefore], i);
      StoreFloat(dtype, buffers[kAfter], i, state);
      if (buffers[kY] != nullptr) StoreFloat(dtype, buffers[kY], i, is_active ? state : 0);
    });
  }
};

// A whole step of the usual LSTM or GRU in one launch. A block takes one hidden unit of one sample.
struct WholeStep : StepPosition {
  // kX and kY are this step's. The states lie end to end. kBias, kY and kLengths may be null.
  enum Buffer : uint8_t { kX, kWeights, kBias, kBefore, kAfter, kY, kLengths };

  Geometry geometry() const { return {batch * hidden, threads}; }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    const uint32_t at = block.index();
    const uint32_t sample = at / hidden;
    const uint32_t unit = at % hidden;
    const Gates products = Fold(block, hidden, Gates{}, Gates::Add(), [&](uint32_t j) {
      const float state = LoadFloat(dtype, buffers[kBefore], sample * hidden + j);
      const Gates w = Gates::Read(dtype, buffers[kWeights], gates, int64_t{hidden} * hidden, 0, unit * hidden + j);
      return Gates{{w.at[0] * state, w.at[1] * state, w.at[2] * state, w.at[3] * state}};
    });
    ShareOut(block, 1, [&](uint32_t) {
      const bool is_active = IsActive(buffers[kLengths], sample, *buffers.fault);
      const Gates x = Gates::Read(dtype, buffers[kX], gates, hidden, sample, unit);
      const Gates r = Gates::Add()(products, Gates::Read(dtype, buffers[kBias], gates, hidden, 0, unit));
      const CellRule rule;
      float state = LoadFloat(dtype, buffers[kBefore], at);
      if (gates == 4) {
        float cell = LoadFloat(dtype, buffers[kBefore], batch * hidden + at);
        if (is_active) state = rule.Lstm(Gates::Add()(x, r), {}, cell);
        StoreFloat(dtype, buffers[kAfter], batch * hidden + at, cell);
      } else if (is_active) {
        state = rule.Gru(x, r, rule.ResetGate(x, r) * r.at[2], state);
      }
      StoreFloat(dtype, buffers[kAfter], at, state);
      if (buffers[kY] != nullptr) StoreFloat(dtype, buffers[kY], at, is_active ? state : 0);
    });
  }

  int gates;
  int threads;
};

}  // namespace caffe2_lite::cuda
