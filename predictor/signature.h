#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/net/net.h"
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
  bool HasBlob(const std::string& name) const { return names_.Contains(name); }

  // Null unless the name is one of the model's inputs, or outputs.
  const ValueInfo* FindInput(const std::string& name) const;
  const ValueInfo* FindOutput(const std::string& name) const;

  // Throws unless HasBlob. `use` completes "there is no blob to ...".
  void CheckName(const std::string& name, std::string_view use) const;

 private:
  // Declarations in order, and the first of each name.
  class Declarations {
   public:
    explicit Declarations(const std::vector<ValueInfo>& infos = {});

    void Add(ValueInfo info);
    const ValueInfo* Find(const std::string& name) const;
    const std::vector<ValueInfo>& list() const { return list_; }

   private:
    std::vector<ValueInfo> list_;
    std::unordered_map<std::string, size_t> positions_;
  };

  Declarations inputs_;
  Declarations outputs_;
  NameSet names_;
};

struct NamedBlob {
  std::string_view name;
  Blob blob;
};

// Throws unless the blob has the declared kind and element types and, if it is a tensor, the declared rank and fixed
// dimensions. Where nothing is declared, any blob will do.
void CheckFeed(const ValueInfo& declared, const Blob& blob);

}  // namespace caffe2_lite
