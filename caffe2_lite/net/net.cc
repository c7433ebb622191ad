#include "caffe2_lite/net/net.h"

#include <algorithm>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/base/types.h"

namespace caffe2_lite {

std::vector<const Net*> SubnetsOf(const Op& op) {
  std::vector<const Net*> subnets;
  for (const auto& [_, value] : op.args) {
    if (const auto* subnet = std::get_if<std::shared_ptr<const Net>>(&value)) subnets.push_back(subnet->get());
  }
  return subnets;
}

std::vector<std::string> CapturedNames(const Op& op) {
  std::vector<std::string> names;
  NameSet seen;
  for (const Net* subnet : SubnetsOf(op)) {
    const std::vector<std::string>& parameters = subnet->inputs;
    for (std::string& name : FreeNames(*subnet)) {
      if (std::ranges::count(parameters, name) == 0 && seen.Insert(name)) names.push_back(std::move(name));
    }
  }
  return names;
}

std::vector<std::string> ReadNames(const Op& op) {
  std::vector<std::string> names = op.inputs;
  std::erase(names, "");
  for (std::string& name : CapturedNames(op)) names.push_back(std::move(name));
  return names;
}

std::vector<std::string> FreeNames(const Net& net) {
  std::vector<std::string> names;
  NameSet seen = {""};
  const auto read = [&](const std::vector<std::string>& reads) {
    for (const std::string& name : reads) {
      if (seen.Insert(name)) names.push_back(name);
    }
  };
  for (const Op& op : net.ops) {
    read(op.inputs);
    read(CapturedNames(op));
    for (const std::string& name : op.outputs) seen.Insert(name);
  }
  read(net.outputs);
  return names;
}

std::vector<std::string> WrittenNames(const Net& net) {
  std::vector<std::string> names;
  NameSet seen = {""};
  for (const Op& op : net.ops) {
    for (const std::string& name : op.outputs) {
      if (seen.Insert(name)) names.push_back(name);
    }
  }
  return names;
}

DType DeclaredHalfType(const std::vector<ValueInfo>& declared, const std::vector<std::string>& names, size_t index) {
  if (index >= names.size()) return DType::kUndefined;
  // A list of declarations is mostly in the order of the names.
  const bool is_in_place = index < declared.size() && declared[index].name == names[index];
  const auto info = is_in_place ? declared.begin() + static_cast<ptrdiff_t>(index)
                                : std::ranges::find(declared, names[index], &ValueInfo::name);
  const bool is_tensor = info != declared.end() && info->kind == Blob::Kind::kTensor && !info->is_optional;
  return is_tensor && kHalfTypes.Contains(info->dtype) ? info->dtype : DType::kUndefined;
}

size_t TensorBytes(const Net& net) {
  size_t bytes = 0;
  for (const Op& op : net.ops) {
    for (const auto& [_, value] : op.args) {
      if (const auto* tensor = std::get_if<Tensor>(&value)) bytes += tensor->nbytes();
      if (const auto* subnet = std::get_if<std::shared_ptr<const Net>>(&value)) bytes += TensorBytes(**subnet);
    }
  }
  return bytes;
}

std::string Locate(const Net& net, size_t index) {
  const Op& op = net.ops[index];
  return StrCat(op.type, op.name.empty() ? "" : " " + Quoted(op.name), " (operator ", index, " of net ",
                Quoted(net.name), ")");
}

}  // namespace caffe2_lite
