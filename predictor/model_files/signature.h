#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/predictor.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

// The names that a model can be fed and asked for, and what it declares about them.
class Signature {
 public:
  explicit Signature(const NetPair& nets);

  const std::vector<ValueInfo>& inputs() const { return inputs_.list(); }
  const std::vector<ValueInfo>& outputs() const { return outputs_.list(); }

  // The names of the inputs that have no default.
  std::vector<std::string> RequiredInputs() const;

  // Whether either net has a blob of this name.
  bool HasBlob(std::string_view name) const { return names_.Contains(name); }
  // The weights, the inputs, and then the rest in order of first write.
  std::vector<std::string> Blobs() const { return names_.ToList(); }

  // Null unless the name is one of the model's inputs, or outputs.
  const ValueInfo* FindInput(std::string_view name) const;
  const ValueInfo* FindOutput(std::string_view name) const;

  // Throws unless HasBlob. `use` completes "there is no blob to ...".
  void CheckName(std::string_view name, std::string_view use) const;

  // Puts in place of each glob the blobs that it matches and that are not yet listed. A blob's own name is no glob.
  // Throws for one that stands for nothing.
  std::vector<std::string> Expand(std::span<const std::string> patterns, std::string_view use) const;

 private:
  // Declarations in order, and the first of each name.
  class Declarations {
   public:
    explicit Declarations(const std::vector<ValueInfo>& infos = {});

    void Add(ValueInfo info);
    const ValueInfo* Find(std::string_view name) const;
    const std::vector<ValueInfo>& list() const { return list_; }

   private:
    std::vector<ValueInfo> list_;
    NameMap<size_t> positions_;
  };

  Declarations inputs_;
  Declarations outputs_;
  NameSet names_;
};

std::vector<std::string> NamesOf(const std::vector<ValueInfo>& infos);

// Whether the blob has the declared kind and element types and, if it is a tensor, the declared rank and fixed
// dimensions. Where nothing is declared, any blob will do.
bool Fits(const ValueInfo& declared, const Blob& blob);

// Whether it is a list of one element where a scalar is declared. Exporters' own programs feed those, and it stands
// for the scalar.
bool IsListedScalar(const ValueInfo& declared, const Blob& blob);

// Throws unless it fits, or is a listed scalar.
void CheckFeed(const ValueInfo& declared, const Blob& blob);

}  // namespace caffe2_lite
