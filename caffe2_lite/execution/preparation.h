#pragma once

#include <deque>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "caffe2_lite/execution/plan.h"
#include "caffe2_lite/execution/schedule.h"

namespace caffe2_lite {

// Whether the node needs the elements of this input, and not only its shape.
inline bool ReadsElements(const Prepared& prepared, size_t input) {
  return !prepared.value && (prepared.aliases_input ? input == 0 : !prepared.Absorbs(input));
}

// What the shape rules make of a Graph's values in one call. It lays out no memory, and can redo a few nodes on top of
// an earlier Preparation.
class Preparation {
 public:
  struct Entry {
    const TensorInfo* info = nullptr;
    const Tensor* known = nullptr;  // As a Planner would know it. For a feed, its elements if a shape rule reads them.
    const Tensor* elements = nullptr;  // What is known, has been run or has been supplied.
  };

  // It keeps no feed. `earlier`, if given, must outlive it.
  Preparation(Runtime& runtime, const Schedule& schedule, const Preparation* earlier = nullptr);
  Preparation(const Preparation&) = delete;
  Preparation& operator=(const Preparation&) = delete;

  void AddFeed(const Value& feed, const Tensor& tensor, bool is_read_while_preparing);
  // Throws what a Planner would, and also where that would end its Plan.
  void Prepare(int position, Caller& caller);
  // Computes the elements of a prepared node's outputs. Returns false if an input has none.
  bool Run(int position, Caller& caller);
  void Supply(const Value& value, Tensor elements);

  const Entry& operator[](int value) const { return entries_[value]; }
  const Prepared& PreparedAt(int position) const { return *prepared_[position]; }
  // Whether preparing the node has given its outputs.
  bool IsKnown(const Node& node) const;

 private:
  const TensorInfo* Intern(const TensorInfo& info) { return &*infos_.insert(info).first; }
  void Repeat(int position, int earlier);

  Runtime& runtime_;
  const Schedule& schedule_;
  std::vector<Entry> entries_;             // By value id.
  std::vector<const Prepared*> prepared_;  // By position.
  // Positions, by the node's kind and what is known of its operands. Layers repeat each other, as in planning.
  std::unordered_map<std::string, int> seen_;

  // What the above point at.
  std::set<TensorInfo, Plan::InfoOrder> infos_;
  std::deque<Tensor> tensors_;
  std::deque<Prepared> preparations_;

  // Of the node that is being prepared or run.
  std::vector<Operand> operands_;
  std::string key_;
};

}  // namespace caffe2_lite
