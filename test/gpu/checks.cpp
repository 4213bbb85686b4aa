#include "gpu/checks.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace nccl_ucx::test {
namespace {

constexpr size_t kSlack = 100;  // a receive is larger than its message

int cudaCalls() {
  return standIn() ? standIn()->calls.load() : 0;
}

void send(End& end, const Piece& piece, Order order) {
  if (order == Order::ReceiveFirst) end.rank().await(1);
  void* request = end.startSend(piece);
  int size = -1;
  const bool done = end.isDone(request, &size);
  if (order == Order::SendFirst) end.rank().signal(1);
  if (!done) end.finish(request, &size);
  EXPECT_EQ(static_cast<size_t>(size), piece.size);
}

void receive(End& end, Piece piece, Order order) {
  const size_t expected = piece.size;
  piece.size += kSlack;
  if (order == Order::SendFirst) {
    end.rank().await(0);
    sleepFor(3ms);
  }
  void* request = end.startReceive({piece});
  if (order == Order::ReceiveFirst) end.rank().signal(0);
  int size = -1;
  end.finish(request, &size);
  EXPECT_EQ(static_cast<size_t>(size), expected);
  if (piece.memory->kind() == Kind::Host) return;
  if (void* flush = end.startFlush({piece}, {size})) end.finish(flush);
}

}  // namespace

void transfer(End& end, Piece piece, Cuda cuda, Order order) {
  static uint64_t seed = 0;
  ++seed;
  Memory& memory = *piece.memory;
  if (end.sends()) {
    memory.writePattern(piece.offset, piece.size, seed);
  } else {
    memory.writeCanary(piece.offset - 1, 1 + piece.size + kSlack);
  }
  const int callsBefore = cudaCalls();
  end.sends() ? send(end, piece, order) : receive(end, piece, order);
  if (cuda == Cuda::Forbidden) EXPECT_EQ(cudaCalls(), callsBefore);
  if (end.sends()) return;
  memory.checkCanary(piece.offset - 1, 1);
  memory.checkPattern(piece.offset, piece.size, seed);
  memory.checkCanary(piece.offset + piece.size, kSlack);
}

std::vector<size_t> everySize() {
  return {0,    1,    8,    63,   64,   65,    128,    257,
          1000, 4096, 8100, 8192, 8257, 32768, 300001, cappedSize(5 * kMiB) + 3};
}

std::vector<size_t> someSizes() {
  return {0, 1, 64, 1000, 70001};
}

void checkPairings(Rank& rank, Net& net, Cuda cuda, const std::vector<size_t>& sizes) {
  EXPECT(net.properties(net.device()).ptrSupport & NCCL_PTR_CUDA);
  constexpr size_t kRegisteredFrom = 4099;
  Memory host(Kind::Host, std::ranges::max(sizes) + 16 * kKiB);
  Memory device(Kind::Device, host.size());
  End end(rank, net);
  const std::array memories{&host, &device};
  const std::array registrations{end.enrol(host, kRegisteredFrom), end.enrol(device, kRegisteredFrom)};
  for (const int pairing : {3, 2, 1, 0}) {
    const int mine = pairing >> rank.index() & 1;
    for (const size_t size : sizes) {
      const Piece piece{memories[mine], registrations[mine], kRegisteredFrom + size % 5000 + rank.index(),
                        size};
      transfer(end, piece, cuda, Order::ReceiveFirst);
      transfer(end, piece, cuda, Order::SendFirst);
    }
  }
}

void checkMixedGroup(Rank& rank, Net& net) {
  constexpr size_t kRoom = 64 * kKiB;
  const std::vector<int> sizes{40000, 0, 8, 9000, 1, 0};
  Memory host(Kind::Host, sizes.size() * kRoom);
  Memory device(Kind::Device, host.size());
  End end(rank, net);
  const std::array memories{&host, &device};
  const std::array registrations{end.enrol(host), end.enrol(device)};
  std::vector<Piece> group;
  for (int tag = 0; tag < std::ssize(sizes); ++tag) {
    const int mine = tag >> rank.index() & 1;
    group.push_back({memories[mine], registrations[mine], tag * kRoom, kRoom, tag});
  }

  if (end.sends()) {
    for (auto piece = group.rbegin(); piece != group.rend(); ++piece) {
      piece->size = sizes[piece->tag];
      piece->memory->writePattern(piece->offset, piece->size, piece->tag);
      end.finish(end.startSend(*piece));
    }
    return;
  }
  std::vector<int> arrived(sizes.size());
  end.finish(end.startReceive(group), arrived.data());
  EXPECT_EQ(arrived, sizes);
  if (void* flush = end.startFlush(group, sizes)) end.finish(flush);
  for (const Piece& piece : group) piece.memory->checkPattern(piece.offset, sizes[piece.tag], piece.tag);
}

void checkAbort(Rank& rank, Net& net, int aborter) {
  constexpr size_t kMessages = 8;
  const size_t size = cappedSize(4 * kMiB);
  rank.allowWarnings();
  Memory memory(Kind::Device, kMessages * size);
  memory.writePattern(0, memory.size(), 0);
  End end(rank, net);
  void* registration = end.enrol(memory);
  std::vector<void*> requests;
  for (size_t i = 0; i < kMessages; ++i) {
    const Piece piece{&memory, registration, i * size, size};
    requests.push_back(end.sends() ? end.startSend(piece) : end.startReceive({piece}));
  }
  // One more, which the other end never matches, so something is unfinished however fast the rest goes.
  const Piece unmatched{&memory, registration, 0, size, 1 + rank.index()};
  requests.push_back(end.sends() ? end.startSend(unmatched) : end.startReceive({unmatched}));
  rank.barrier();  // after the abort, posting would fail too

  if (rank.index() == aborter) {
    end.finish(requests.front());
    const Stopwatch watch;
    end.close();
    EXPECT_LE(watch.elapsed(), scaled(2s));
    memory.writeCanary(0, memory.size());
    const int calls = cudaCalls();
    rank.barrier();
    sleepFor(50ms);
    EXPECT_EQ(cudaCalls(), calls);
    memory.checkCanary(0, memory.size());
    return;
  }
  ncclResult_t result = ncclSuccess;
  for (void* request : requests) {
    int done = 0;
    waitUntil("a request to end", [&] {
      result = end.plugin().test(request, &done, nullptr);
      return result != ncclSuccess || done != 0;
    });
    if (result != ncclSuccess) break;
  }
  EXPECT_EQ(result, ncclRemoteError);
  rank.barrier();
}

int checkRegMrDmaBuf(Rank& rank, Net& net) {
  constexpr size_t kOffset = 64 * kKiB;
  Memory memory(Kind::Device, 2 * kMiB);
  End end(rank, net);
  const bool offered = (net.properties(net.device()).ptrSupport & NCCL_PTR_DMABUF) != 0;
  const int file = offered ? memory.exportDmaBuf() : -1;
  void* registration = nullptr;
  EXPECT_OK(end.plugin().regMrDmaBuf(end.comm(), memory.at(kOffset), memory.size() - kOffset, NCCL_PTR_CUDA,
                                     kOffset, file, &registration));
  if (file >= 0) EXPECT(close(file) == 0);
  transfer(end, {&memory, end.keep(registration), kOffset + 1, 50000}, Cuda::Forbidden);
  return file;
}

void checkRefusal(End& end, Memory& memory, std::string_view kind) {
  void* registration = kStalePointer;
  EXPECT(end.plugin().regMr(end.comm(), memory.at(0), memory.size(), NCCL_PTR_CUDA, &registration) !=
         ncclSuccess);
  EXPECT(registration == nullptr);
  std::array<char, 32> address{};
  std::snprintf(address.data(), address.size(), "%p", static_cast<void*>(memory.at(0)));
  end.rank().expectWarning({address.data(), std::to_string(memory.size()), kind});

  Memory host(Kind::Host, 4 * kKiB);
  transfer(end, {&host, end.enrol(host), 1, 1000}, Cuda::Allowed);
  end.close();
}

}  // namespace nccl_ucx::test
