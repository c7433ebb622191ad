#pragma once

#include <string>
#include <string_view>

#include "tests/fuzz/mutation/dice.h"

namespace caffe2_lite::fuzz {

// Changes an entry of a zip archive and packs it again, since a change to its bytes would only break a checksum.
// Returns nothing if the archive cannot be read, and also now and then, to have its bytes mutated after all.
std::string MutateArchive(std::string_view archive, Dice& dice);

}  // namespace caffe2_lite::fuzz
