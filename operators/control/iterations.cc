#include "operators/control/iterations.h"

#include <algorithm>
#include <utility>

namespace caffe2_lite {

Iterations::Iterations(const Net& net, const Subnet& body, Items place, std::vector<Blob> state,
                       std::span<const Blob* const> inputs, Caller& caller)
    : net_(net),
      body_(body),
      place_(place),
      state_(std::move(state)),
      inputs_(inputs),
      caller_(caller),
      scans_(net.outputs.size() - state_.size()) {}

void Iterations::Run(std::span<const Blob> items) try {
  const std::span<const Blob> state = state_;
  std::vector<const Blob*> parameters;
  parameters.reserve(net_.inputs.size() + body_.captures.size());
  for (const Blob& blob : place_ == Items::kBeforeState ? items : state) parameters.push_back(&blob);
  for (const Blob& blob : place_ == Items::kBeforeState ? state : items) parameters.push_back(&blob);
  std::vector<Blob> results = body_.Run(std::move(parameters), inputs_, caller_);
  for (size_t i = 0; i < scans_.size(); ++i) scans_[i].Append(results[state_.size() + i].tensor());
  results.resize(state_.size());
  state_ = std::move(results);
  ++count_;
} catch (const Error& error) {
  Fail("iteration ", count_, ": ", error);
}

std::vector<Blob> Iterations::Finish(std::span<const TensorInfo> items) {
  const std::optional<Forecast> forecast = count_ == 0 && !scans_.empty() ? MakeForecast(items) : std::nullopt;
  std::vector<Blob> results = std::move(state_);
  for (const ScanOutput& scan : scans_) {
    if (count_ > 0) {
      results.emplace_back(scan.Finish());
    } else {
      TensorInfo stack = ForeseenResult(forecast, results.size());
      stack.shape.insert(stack.shape.begin(), 0);
      results.emplace_back(Tensor(stack.dtype, stack.shape));
    }
  }
  return results;
}

std::optional<Iterations::Forecast> Iterations::MakeForecast(std::span<const TensorInfo> items) const try {
  std::vector<TensorInfo> feeds;
  feeds.reserve(net_.inputs.size() + body_.captures.size());
  for (const Blob& blob : state_) feeds.push_back(InfoOf(blob.tensor()));
  feeds.insert(place_ == Items::kBeforeState ? feeds.begin() : feeds.end(), items.begin(), items.end());
  for (const int input : body_.captures) feeds.push_back(InfoOf(inputs_[input]->tensor()));
  return Forecast{feeds, body_.program->Prepare(feeds)};
} catch (const Error&) {
  // Some feed is no tensor, or the body does not fit these shapes, which is no fault while it does not run.
  return std::nullopt;
}

TensorInfo Iterations::ForeseenResult(const std::optional<Forecast>& forecast, size_t index) const {
  const Value& result = *body_.program->graph().fetches()[index];
  if (result.tensor() != nullptr) return InfoOf(*result.tensor());
  if (!forecast) return DeclaredResult(index);
  if (result.fed) return forecast->feeds[result.id];
  const std::vector<Plan::Output>& outputs = forecast->plan->outputs;
  const auto found = std::ranges::find(outputs, result.id, &Plan::Output::value);
  return found != outputs.end() ? found->info : DeclaredResult(index);
}

// What the declaration leaves open is float32 and 0.
TensorInfo Iterations::DeclaredResult(size_t index) const {
  TensorInfo info = {DType::kFloat32};
  const auto declared = std::ranges::find(net_.output_info, net_.outputs[index], &ValueInfo::name);
  if (declared == net_.output_info.end()) return info;
  if (declared->dtype != DType::kUndefined) info.dtype = declared->dtype;
  if (declared->shape) {
    for (const Dimension& dimension : *declared->shape) info.shape.push_back(dimension.size.value_or(0));
  }
  return info;
}

}  // namespace caffe2_lite
