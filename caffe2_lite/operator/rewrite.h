// What a graph rewrite implements.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace caffe2_lite {

class Graph;
struct Node;

struct RewriteResult {
  bool applied = false;
  std::string_view reason;  // Why a near match was left alone.
};

inline RewriteResult Applied() { return {true, {}}; }
inline RewriteResult Declined(std::string_view reason) { return {false, reason}; }
inline RewriteResult NoMatch() { return {false, {}}; }

// Each stage runs until nothing changes before the next begins.
enum class Stage : uint8_t {
  kMeaning,   // What decides the results, and so applies without optimisation too: in one pass, before any folding.
  kSimplify,  // Native operators to fewer native operators.
  kLayout,    // Channels-last convolution and pooling, and the transposes that this brings.
  kFuse,      // Internal operators that do the work of several.
  kChain,     // The element-wise operators that are left, each of which would cost a pass over memory.
};

// Where the root must run for a rewrite to be tried.
enum class Target : uint8_t { kAnywhere, kHost, kDevice };

// A rewrite must be right for any shapes, since it runs before they are known, and must make progress, since it is
// offered its own result.
struct Rewrite {
  std::string_view name;
  Stage stage;
  std::vector<std::string_view> roots;  // The types of node that it is tried on. Empty means all.
  RewriteResult (*apply)(Graph& graph, Node& root);
  Target target = Target::kAnywhere;
};

}  // namespace caffe2_lite
