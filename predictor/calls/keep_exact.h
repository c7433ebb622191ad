// Options::keep_exact, as a whole model sees it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/net/net.h"
#include "caffe2_lite/options.h"

namespace caffe2_lite {

// Throws for a pattern that matches no layer.
void CheckKeepExact(std::span<const std::string> patterns, const NetPair& nets);

// Adds the name of each product that the options keep exact, so that it stays so in a call that ends before the
// operator that was named.
Options WithKeptProductsNamed(Options options, const Net& predict);

// What a head's patterns match, under the names that those layers have in `whole`, which ends with the head.
std::vector<std::string> KeptInHead(const Net& head, std::span<const std::string> patterns, const Net& whole);

}  // namespace caffe2_lite
