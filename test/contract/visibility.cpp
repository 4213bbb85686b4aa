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
  runNets(2, {}, [&](Rank& rank, Net& net) {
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

// A read from a socket straight into the buffer would fail at the trap, or leave the wrong bytes before it.
TEST_CASE("a large buffer that may be polled gets the ordered copy", "[tcp]") {
  enum class Sign { Marked, InGroup, OldTable, MarksOff };
  constexpr size_t kSize = 2 * kMiB;
  const Sign sign = GENERATE(Sign::Marked, Sign::InGroup, Sign::OldTable, Sign::MarksOff);
  const std::string compression = GENERATE("off", "on");
  CAPTURE(sign, compression);
  // A mark is enough. Without one, only NCCL's settings say how long a polled message can be.
  const JobOptions options{
      .table = sign == Sign::OldTable ? 8 : Plugin::kNewestVersion,
      .environment = {{"NCCL_LL128_BUFFSIZE", sign == Sign::Marked ? "" : show(8 * kSize)},
                      {"NCCL_NET_UCX_COMPRESSION", compression},
                      {"NCCL_NET_OPTIONAL_RECV_COMPLETION", sign == Sign::MarksOff ? "0" : ""}}};
  runNets(2, options, [&](Rank& rank, Net& net) {
    const size_t page = getpagesize();
    const int count = sign == Sign::InGroup ? 2 : 1;
    Duplex link(net, rank.peer(), {1, kSize + page});
    if (rank.index() == 0) {
      rank.await(1);
      if (count == 2) link.sender.send({0, 1}).wait();
      std::byte* data = link.sender.buffer().data();
      std::memset(data, 0xFF, kSize);
      void* request = nullptr;
      EXPECT_OK(net.plugin().isend(link.sender.raw(), data, kSize, 0, link.sender.registration(), &request));
      waitForRawRequest(net.plugin(), request);
    } else {
      std::byte* start = link.receiver.buffer().data();
      start += -reinterpret_cast<uintptr_t>(start) % page;
      std::memset(start, 0, kSize);
      Snapshot::arm({start, kSize}, start + kSize * 3 / 4);
      std::array<void*, 2> data{start, start};
      std::array<size_t, 2> capacities{kSize, 0};
      std::array tags{0, 1};
      std::array memories{link.receiver.registration(), link.receiver.registration()};
      void* request =
          sign == Sign::Marked ? reinterpret_cast<void*>(NCCL_NET_OPTIONAL_RECV_COMPLETION) : nullptr;
      EXPECT_OK(net.plugin().irecv(link.receiver.raw(), count, data.data(), capacities.data(), tags.data(),
                                   memories.data(), &request));
      rank.signal(0);
      waitUntil("the receive", [&] {
        int done = 0;
        EXPECT_OK(net.plugin().test(request, &done, nullptr));
        return done != 0;
      });
      std::vector<std::byte> expected(kSize);
      std::fill_n(expected.begin(), kSize * 3 / 4, std::byte{0xFF});
      EXPECT(Snapshot::seen == expected);
    }
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
