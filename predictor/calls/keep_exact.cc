#include "predictor/calls/keep_exact.h"

#include <algorithm>
#include <iterator>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/graph/exact_layers.h"

namespace caffe2_lite {

void CheckKeepExact(std::span<const std::string> patterns, const NetPair& nets) {
  if (patterns.empty()) return;
  // A product of constants is exact anyway. A weight's name would keep nothing, and so is an error.
  Net constant_products;
  std::ranges::copy_if(nets.init.ops, std::back_inserter(constant_products.ops), IsProduct);
  std::vector<std::string> names = LayerNames(nets.predict);
  std::ranges::move(LayerNames(constant_products), std::back_inserter(names));
  try {
    ResolveNames(patterns, names, "layer");
  } catch (const Error& error) {
    Fail("keep_exact: ", error);
  }
}

Options WithKeptProductsNamed(Options options, const Net& predict) {
  const std::vector<bool> kept = KeptExact(predict, options.keep_exact);
  for (size_t i = 0; i < kept.size(); ++i) {
    const Op& op = predict.ops[i];
    if (!kept[i] || !IsProduct(op)) continue;
    if (op.name.empty()) {
      options.keep_exact.insert(options.keep_exact.end(), op.outputs.begin(), op.outputs.end());
    } else {
      options.keep_exact.push_back(op.name);
    }
  }
  return options;
}

std::vector<std::string> KeptInHead(const Net& head, std::span<const std::string> patterns, const Net& whole) {
  if (patterns.empty()) return {};
  const std::vector<std::string> before = LayerNames(head);
  const std::vector<std::string> all = LayerNames(whole);
  const std::span<const std::string> after = std::span(all).last(before.size());
  NameSet matched;
  for (const std::string& name : MatchingNames(patterns, before)) matched.Insert(name);
  NameSet kept;
  for (size_t i = 0; i < before.size(); ++i) {
    if (matched.Contains(before[i])) kept.Insert(after[i]);
  }
  return kept.ToList();
}

}  // namespace caffe2_lite
