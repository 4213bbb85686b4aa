#include "base/headroom.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx {

// poll() marks the numbers that are not open. The kernel hands out the lowest, so the free ones are at the
// top.
void requireDescriptors(size_t count, const std::string& what) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  size_t free = 0;
  std::vector<pollfd> numbers;
  for (auto next = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX)); next > 0 && free < count;) {
    numbers.clear();
    while (next > 0 && numbers.size() < count) numbers.push_back({--next, 0, 0});
    poll(numbers.data(), numbers.size(), 0);
    free += std::ranges::count(numbers, POLLNVAL, &pollfd::revents);
  }
  if (free >= count) return;
  throw Error(Status::System, formatted("%s: it needs %zu free file descriptors and this process has %zu; "
                                        "raise ulimit -n",
                                        what.c_str(), count, free));
}

void requireAddressSpace(size_t bytes, const std::string& what) {
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    throw Error(Status::System, formatted("%s: it needs %zu MiB of free address space; raise ulimit -v",
                                          what.c_str(), bytes >> 20));
  }
  munmap(pages, bytes);
}

}  // namespace nccl_ucx
