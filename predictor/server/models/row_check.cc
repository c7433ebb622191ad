#include "predictor/server/models/row_check.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite::server {

RowCheck::RowCheck(Predictor predictor, const ModelConfig& config)
    : predictor_(std::move(predictor)), max_batch_(config.settings.max_batch), given_(config.independent_rows) {}

// Empty unless each input has the same rows, along a free axis.
std::string RowCheck::ShapesOf(const BoundCall& call) const {
  std::string form;
  for (const auto& [name, blob] : call.inputs) {
    const Tensor& tensor = blob.tensor();
    const auto& declared = predictor_.find_input(name)->shape;
    const bool is_free = !declared || (!declared->empty() && !declared->front().size);
    if (!is_free || tensor.rank() == 0 || tensor.size() == 0 || tensor.shape()[0] != RowsOf(call)) return {};
    form += StrCat(name.size(), ':', name, tensor.dtype(), ShapeView(tensor.shape()).subspan(1));
  }
  if (form.empty()) return {};
  for (const std::string& name : call.fetch) form += StrCat(name.size(), '>', name);
  return form;
}

std::string RowCheck::FormOf(const BoundCall& call) const {
  if (max_batch_ == 1 || given_ == false) return {};
  std::string form = ShapesOf(call);
  if (form.empty() || RowsOf(call) >= max_batch_) return {};
  const std::scoped_lock lock(mutex_);
  const auto found = verdicts_.find(form);
  return found != verdicts_.end() && found->second.reason ? std::string() : form;
}

std::optional<std::string> RowCheck::WhyNot(const BoundCall& call, const std::set<int64_t>& row_counts) {
  constexpr size_t kMostForms = 1024;
  if (max_batch_ == 1 || given_ == false) return "it is turned off";
  const std::string form = ShapesOf(call);
  if (form.empty()) return "not every input has a free first axis";
  if (given_ == true) return {};

  std::vector<int64_t> unproved;
  {
    const std::scoped_lock lock(mutex_);
    if (verdicts_.size() >= kMostForms && !verdicts_.contains(form)) verdicts_.clear();
    const Verdict& verdict = verdicts_[form];
    std::ranges::set_difference(row_counts, verdict.proved, std::back_inserter(unproved));
    if (verdict.reason || unproved.empty()) return verdict.reason;
  }
  std::optional<std::string> reason;
  try {
    reason = predictor_.WhyRowsMix(call.inputs, unproved, {.fetch = call.fetch});
  } catch (const Error& error) {
    reason = error.what();
  }
  const std::scoped_lock lock(mutex_);
  Verdict& verdict = verdicts_[form];
  if (reason) return verdict.reason = reason;
  verdict.proved.insert(unproved.begin(), unproved.end());
  return {};
}

}  // namespace caffe2_lite::server
