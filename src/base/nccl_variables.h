#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/settings.h"

// NCCL's own variables. NCCL runs with any value of these, so none is an error here.
namespace nccl_ucx {

struct NcclVariable {
  std::string_view name;
  // Returns what becomes of a value that is not among the accepted, and nothing for one that is.
  std::string (*read)(std::string_view value, Settings& result);
  std::string_view accepted;
  std::string_view help;
};
std::span<const NcclVariable> ncclVariables();

// Variables of NCCL's IB and Socket transports that have no effect on this plugin.
struct IgnoredVariables {
  std::string_view names;  // separated by spaces; one that ends in * is a prefix
  std::string_view why;
};
std::span<const IgnoredVariables> ignoredNcclVariables();

// Warns of each odd value, and logs each NCCL_IB_* and NCCL_SOCKET_* that has no effect.
void readNcclVariables(const Environment& environment, Settings& settings);

}  // namespace nccl_ucx
