// What a kernel sees that polls a receive buffer, as it does under LL and LL128.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

// Stops the copy into a buffer at its first write to one page, and keeps what had been written by then.
struct Snapshot {
  static inline Bytes buffer;
  static inline std::byte* trap;
  static inline std::vector<std::byte> seen;

  static void arm(Bytes watched, std::byte* page) {
    buffer = watched;
    trap = page;
    seen.assign(watched.size(), std::byte{});
    std::signal(SIGSEGV, [](int) {
      mprotect(trap, getpagesize(), PROT_READ | PROT_WRITE);
      std::memcpy(seen.data(), buffer.data(), buffer.size());
    });
    EXPECT(mprotect(trap, getpagesize(), PROT_READ) == 0);
  }
};

}  // namespace

TEST_CASE("a message lands in whole words, in rising order", "[tcp]") {
  const size_t size = GENERATE(8000, 60000);
  const size_t page = getpagesize();
  const bool early = GENERATE(false, true);
  CAPTURE(size, early);
  runNets(2, {.environment = {{"NCCL_NET_UCX_PATH", "tagged"}}}, [&](Rank& rank, Net& net) {
    Duplex link(net, rank.peer(), {1, size + 4 * page});
    // memcpy chooses its way by how the two addresses lie in their pages.
    for (size_t offset = 0; offset < page; offset += page / 32) {
      if (rank.index() == 0) {
        if (!early) rank.await(1);
        std::byte* data = link.sender.buffer().data();
        std::memset(data, 0xFF, size);
        void* request = nullptr;
        EXPECT_OK(net.plugin().isend(link.sender.raw(), data, size, 0, link.sender.registration(), &request));
        waitForRawRequest(net.plugin(), request);
        if (early) link.sender.send({0, 1}).wait();
        continue;
      }
      if (early) link.receiver.expect({0, 1});
      std::byte* start = link.receiver.buffer().data();
      start += -reinterpret_cast<uintptr_t>(start) % page;
      std::memset(start, 0, size + 2 * page);
      void* data = start + offset;
      Snapshot::arm({start + offset, size}, start + page);
      void* memory = link.receiver.registration();
      void* request = nullptr;
      size_t capacity = size;
      int tag = 0;
      EXPECT_OK(net.plugin().irecv(link.receiver.raw(), 1, &data, &capacity, &tag, &memory, &request));
      if (!early) rank.signal(0);
      waitForRawRequest(net.plugin(), request);
      std::vector<std::byte> expected(size);
      std::fill_n(expected.begin(), std::min(size, page - offset), std::byte{0xFF});
      EXPECT(Snapshot::seen == expected);
    }
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
