#pragma once

#include <string>
#include <vector>

#include "operators/caffe2/lowering.h"

namespace caffe2_lite::caffe2 {

// That of a Caffe2 RecurrentNetwork.
Net StepNet(const Args& args);

// How a Caffe2 RecurrentNetwork's step net is wired to what is around it. In the step net each linked blob is one row,
// [1, N, D], of a sequence.
struct Links {
  struct State {
    std::string buffer;    // Its name in the arguments.
    std::string initial;   // Outside, as [1, N, D], [N, D] or [D].
    std::string previous;  // Inside, as are the next and the row.
    std::string next;
  };
  struct Sequence {
    std::string whole;
    std::string row;
  };
  // An output: the rows of a state from `offset` on, where row 0 is the initial one.
  struct Alias {
    size_t state;
    int64_t offset;
    std::string name;
  };

  explicit Links(Lowering& op);

  Net step;
  std::vector<State> states;
  std::vector<Sequence> sequences;
  std::vector<Alias> aliases;
  std::string timestep;
};

// The blobs that hold a state after each step, as [T, N, D], and after the last, as [1, N, D].
struct History {
  std::string all;
  std::string last;
};

}  // namespace caffe2_lite::caffe2
