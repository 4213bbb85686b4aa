#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nccl_ucx::oob {

// A list in the grammar of NCCL_SOCKET_IFNAME and NCCL_IB_HCA: "^" to exclude, then "=" for whole names
// rather than prefixes, then NAME[:PORT[:RAIL[:PLANE]]],... An empty list admits everything.
class NameFilter {
 public:
  static constexpr int kAnyPort = -1;

  struct Entry {
    std::string text;  // as it was written
    std::string name;
    int port = kAnyPort;
    int rail = -1;
    int plane = -1;
    bool wellFormed = true;  // if not, its numbers are what NCCL makes of them
  };

  explicit NameFilter(std::string_view list);
  bool admits(std::string_view name, int port = kAnyPort) const;
  // Whether it admits the name by more than a prefix or an exclusion.
  bool namesInFull(std::string_view name) const;

  bool excludes() const { return excludes_; }
  const std::vector<Entry>& entries() const { return entries_; }
  bool matches(const Entry& entry, std::string_view name, int port) const;
  // The first entry that matches, or null.
  const Entry* find(std::string_view name, int port) const;

 private:
  std::vector<Entry> entries_;
  bool excludes_ = false;
  bool exact_ = false;
};

}  // namespace nccl_ucx::oob
