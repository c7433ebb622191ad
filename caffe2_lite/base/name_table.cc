#include "caffe2_lite/base/name_table.h"

#include <algorithm>
#include <functional>

namespace caffe2_lite {
namespace {

uint32_t HashOf(std::string_view name) { return static_cast<uint32_t>(std::hash<std::string_view>()(name)); }

}  // namespace

NameSet::NameSet(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) Add(name);
}

std::pair<int, bool> NameSet::Add(std::string_view name) {
  if (2 * size() >= cells_.size()) Grow();
  const uint32_t hash = HashOf(name);
  Cell& cell = cells_[Probe(name, hash)];
  if (cell.number >= 0) return {cell.number, false};
  cell = {hash, static_cast<int>(size())};
  text_ += name;
  bounds_.push_back(text_.size());
  return {cell.number, true};
}

int NameSet::Find(std::string_view name) const {
  return cells_.empty() ? -1 : cells_[Probe(name, HashOf(name))].number;
}

std::vector<std::string> NameSet::ToList() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (size_t number = 0; number < size(); ++number) names.emplace_back(NameOf(number));
  return names;
}

std::string_view NameSet::NameOf(size_t number) const {
  return std::string_view(text_).substr(bounds_[number], bounds_[number + 1] - bounds_[number]);
}

size_t NameSet::Probe(std::string_view name, uint32_t hash) const {
  const size_t mask = cells_.size() - 1;
  size_t at = hash & mask;
  while (cells_[at].number >= 0 && (cells_[at].hash != hash || NameOf(cells_[at].number) != name)) at = (at + 1) & mask;
  return at;
}

void NameSet::Grow() {
  const std::vector<Cell> old = std::exchange(cells_, std::vector<Cell>(std::max<size_t>(16, 2 * cells_.size())));
  const size_t mask = cells_.size() - 1;
  for (const Cell& cell : old) {
    if (cell.number < 0) continue;
    size_t at = cell.hash & mask;
    while (cells_[at].number >= 0) at = (at + 1) & mask;
    cells_[at] = cell;
  }
}

}  // namespace caffe2_lite
