#include "cli/control/secret.h"

#include <vector>

namespace nccl_ucx::cli {

// As numbers, since JSON's text cannot hold every byte.
Json packSecret(const std::string& secret) {
  return std::vector<uint8_t>(secret.begin(), secret.end());
}

std::string checkSecret(const std::string& own, const Json& shown) {
  if (own.empty() != shown.empty()) return "only one side has --secret-file; give it on both";
  const Json wanted = packSecret(own);
  bool same = shown.is_array() && shown.size() == wanted.size();
  if (same) {
    // No early exit, or the time taken would tell how much of a guess is right.
    for (size_t i = 0; i < wanted.size(); ++i) same &= shown[i] == wanted[i];
  }
  return same ? "" : "the two sides have different secrets";
}

}  // namespace nccl_ucx::cli
