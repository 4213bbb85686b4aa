#include "memory.h"

namespace nccl_ucx::test::connectx {
namespace {

// The file of a process that has ended is empty.
bool moved(ssize_t result, const Extent& extent) {
  if (result != 0 && result != static_cast<ssize_t>(extent.size)) {
    std::fprintf(stderr, "connectx: process %d has unmapped registered memory at %#lx\n", extent.owner->pid,
                 extent.address);
  }
  return result == static_cast<ssize_t>(extent.size);
}

}  // namespace

bool Extent::read(std::byte* to) const {
  return moved(pread(owner->memory, to, size, static_cast<off_t>(address)), *this);
}

bool Extent::write(const std::byte* from) const {
  return moved(pwrite(owner->memory, from, size, static_cast<off_t>(address)), *this);
}

std::optional<Extent> translate(const Client& client, uint32_t domain, uint32_t key, uint64_t remoteAddress,
                                size_t size, uint32_t access) {
  const auto found = client.regions.find(key);
  if (found == client.regions.end()) return {};
  const Call::Region& region = found->second.region;
  const uint64_t offset = remoteAddress - region.remoteAddress;
  if (found->second.domain != domain || (found->second.flags & access) != access || size > region.size ||
      offset > region.size - size) {
    return {};
  }
  return Extent{&client, region.address + offset, size, region.onGpu};
}

void PostedWrites::post(uint32_t queuePair, const Extent& target, const std::byte* bytes, size_t unit) {
  // Long enough for a caller that forgets to flush to see stale bytes.
  const Clock::duration toGpu = target.onGpu ? 3ms : 0ms;
  for (size_t offset = 0; offset < target.size;) {
    const uint64_t start = target.address + offset;
    const uint64_t end = (start + randomBelow(target.size / 2 + 1)) / unit * unit + unit;
    const size_t size = std::min(end - start, target.size - offset);
    writes_.emplace(someTimeSoon() + toGpu,
                    Write{queuePair, target.part(offset, size), {bytes + offset, bytes + offset + size}});
    offset += size;
  }
}

bool PostedWrites::landIf(auto condition) {
  return std::erase_if(writes_, [&](const auto& each) {
           if (!condition(each.first, each.second)) return false;
           each.second.target.write(each.second.bytes.data());
           return true;
         }) > 0;
}

bool PostedWrites::landDue(Clock::time_point now) {
  return landIf([&](Clock::time_point due, const Write&) { return due <= now; });
}

void PostedWrites::landBeforeCompletion(uint32_t queuePair) {
  landIf([&](Clock::time_point, const Write& write) {
    return write.queuePair == queuePair && !write.target.onGpu;
  });
}

void PostedWrites::landAll() {
  landDue(Clock::time_point::max());
}

}  // namespace nccl_ucx::test::connectx
