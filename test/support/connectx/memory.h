// The memory of the card's clients, as it looks across PCIe.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "chance.h"
#include "protocol.h"

namespace nccl_ucx::test::connectx {

// One open adapter of some process.
struct Client {
  pid_t pid = 0;
  uint32_t adapter = 0;
  int memory = -1;  // its /proc/PID/mem, which like a NIC overlooks the protection of pages
  int eventPipe = -1;
  std::map<uint32_t, Call> regions{};  // by key
};

// Registered bytes.
struct Extent {
  const Client* owner;
  uint64_t address;
  size_t size;
  bool onGpu;

  Extent part(size_t offset, size_t length) const { return {owner, address + offset, length, onGpu}; }
  // False if the process has ended, or has unmapped them.
  bool read(std::byte* to) const;
  bool write(const std::byte* from) const;
};

// Empty unless the key covers the range, with that access.
std::optional<Extent> translate(const Client& client, uint32_t domain, uint32_t key, uint64_t remoteAddress,
                                size_t size, uint32_t access);

// Remote writes that an adapter has acknowledged, and that have yet to land. Under relaxed ordering their
// parts land in any order.
class PostedWrites {
 public:
  // No part divides an aligned block of `unit` bytes.
  void post(uint32_t queuePair, const Extent& target, const std::byte* bytes, size_t unit);
  // Returns whether any landed.
  bool landDue(Clock::time_point now);
  // A completion pushes its queue pair's writes into host memory, but not into a GPU's.
  void landBeforeCompletion(uint32_t queuePair);
  // A read pushes them all.
  void landAll();
  bool empty() const { return writes_.empty(); }

 private:
  struct Write {
    uint32_t queuePair;
    Extent target;
    std::vector<std::byte> bytes;
  };

  bool landIf(auto condition);

  std::multimap<Clock::time_point, Write> writes_;
};

}  // namespace nccl_ucx::test::connectx
