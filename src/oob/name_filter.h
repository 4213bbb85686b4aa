#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nccl_ucx::oob {

// A list in the grammar of NCCL_SOCKET_IFNAME and NCCL_IB_HCA: "^" to exclude, then "=" for whole names
// rather than prefixes, then NAME[:PORT],... An empty list admits everything.
class NameFilter {
 public:
  static constexpr int kAnyPort = -1;

  // Throws, naming the variable, if a port is not a number.
  NameFilter(std::string_view variable, std::string_view list);
  bool admits(std::string_view name, int port = kAnyPort) const;

 private:
  struct Entry {
    std::string name;
    int port;
  };
  std::vector<Entry> entries_;
  bool excludes_ = false;
  bool exact_ = false;
};

}  // namespace nccl_ucx::oob
