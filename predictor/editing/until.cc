#include "predictor/editing/until.h"

#include <algorithm>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/base/name_table.h"

namespace caffe2_lite {
namespace {

// Operators that follow each other.
struct Range {
  size_t first;
  size_t end;
};

Range FindNumbered(const Net& net, int64_t number) {
  const int64_t count = std::ssize(net.ops);
  C2L_CHECK(number >= -count && number < count, "there is no operator ", number, " to run until; the net has ", count,
            ", numbered from 0");
  const size_t position = number < 0 ? number + count : number;
  return {position, position + 1};
}

Range FindNamed(const Net& net, const std::string& name) {
  C2L_CHECK(!name.empty(), "the name of the operator to run until is empty");
  std::vector<Range> named;
  std::vector<Range> writers;
  for (size_t i = 0; i < net.ops.size(); ++i) {
    if (std::ranges::count(net.ops[i].outputs, name) > 0) writers.push_back({i, i + 1});
    if (net.ops[i].name != name) continue;
    if (named.empty() || named.back().end != i) named.push_back({i, i});
    named.back().end = i + 1;
  }
  C2L_CHECK(named.size() < 2, "operators ", named[0].end - 1, " and ", named[1].end - 1, " are both named ",
            Quoted(name), "; give the number of the one to run until");
  if (!named.empty()) return named[0];
  if (!writers.empty()) return writers.back();
  std::vector<std::string> names = WrittenNames(net);
  for (const Op& op : net.ops) names.push_back(op.name);
  Fail("there is no operator ", Quoted(name), " to run until", Suggestions(name, names));
}

// What the operators write, but for what only passes between them.
std::vector<std::string> ResultsOf(const Net& net, Range range) {
  NameSet read_inside;
  NameSet read_later;
  for (size_t i = range.first + 1; i < net.ops.size(); ++i) {
    for (const std::string& name : ReadNames(net.ops[i])) (i < range.end ? read_inside : read_later).Insert(name);
  }
  for (const std::string& name : net.outputs) read_later.Insert(name);
  std::vector<std::string> results;
  for (size_t i = range.first; i < range.end; ++i) {
    for (const std::string& name : net.ops[i].outputs) {
      const bool is_result = i + 1 == range.end || !read_inside.Contains(name) || read_later.Contains(name);
      if (is_result && !name.empty() && std::ranges::count(results, name) == 0) results.push_back(name);
    }
  }
  return results;
}

}  // namespace

Net NetUntil(const Net& net, const Until& until) {
  const auto* const number = std::get_if<int64_t>(&until);
  const Range range = number != nullptr ? FindNumbered(net, *number) : FindNamed(net, std::get<std::string>(until));
  Net shorter = net;
  shorter.ops.resize(range.end);
  shorter.outputs = ResultsOf(net, range);
  return shorter;
}

}  // namespace caffe2_lite
