// Tables of a model's names. They lie in a few arrays, where std::unordered_map has a heap block for each name: on a
// large graph those miss the cache, and leave the heap in pieces once they are freed
// (scripts/benchmarks/graph_size.py).
#pragma once

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace caffe2_lite {

// Numbers names in the order in which they come. It keeps its own copies.
class NameSet {
 public:
  NameSet(std::initializer_list<std::string_view> names = {});

  // Returns whether the name is new.
  bool Insert(std::string_view name) { return Add(name).second; }
  bool Contains(std::string_view name) const { return Find(name) >= 0; }
  size_t size() const { return bounds_.size() - 1; }

  // The name's number, and whether it is new.
  std::pair<int, bool> Add(std::string_view name);
  // The name's number, or -1.
  int Find(std::string_view name) const;
  // All of them, in order.
  std::vector<std::string> ToList() const;

 private:
  struct Cell {
    uint32_t hash = 0;
    int number = -1;
  };

  std::string_view NameOf(size_t number) const;
  // The cell that holds the name, or else the empty one where it belongs.
  size_t Probe(std::string_view name, uint32_t hash) const;
  void Grow();

  std::string text_;                  // The names, end to end.
  std::vector<size_t> bounds_ = {0};  // Between them.
  std::vector<Cell> cells_;           // None, or a power of two of which at most half are in use.
};

// References to values stay valid as it grows.
template <class T>
class NameMap {
 public:
  // Adds the name with `value` unless it is there. Returns the value that it has now, and whether it is new.
  std::pair<T&, bool> Add(std::string_view name, T value = {}) {
    const auto [number, is_new] = names_.Add(name);
    return {is_new ? values_.emplace_back(std::move(value)) : values_[number], is_new};
  }
  T& operator[](std::string_view name) { return Add(name).first; }

  // Null if the name is not there.
  const T* Find(std::string_view name) const {
    const int number = names_.Find(name);
    return number >= 0 ? &values_[number] : nullptr;
  }

 private:
  NameSet names_;
  std::deque<T> values_;
};

}  // namespace caffe2_lite
