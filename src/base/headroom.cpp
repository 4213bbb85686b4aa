#include "base/headroom.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx {

void requireDescriptors(size_t count, const std::string& what) {
  std::vector<int> taken;
  taken.reserve(count);
  while (taken.size() < count) {
    const int number = taken.empty() ? eventfd(0, EFD_CLOEXEC) : fcntl(taken[0], F_DUPFD_CLOEXEC, 0);
    if (number < 0) break;
    taken.push_back(number);
  }
  for (const int number : taken) close(number);
  if (taken.size() == count) return;
  throw Error(Status::System, formatted("%s: it needs %zu free file descriptors and this process has %zu; "
                                        "raise ulimit -n",
                                        what.c_str(), count, taken.size()));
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
