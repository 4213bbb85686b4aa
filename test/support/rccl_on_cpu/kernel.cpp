// Send/recv, and the ring all-reduce of uint32 sums. It takes as many steps as the real kernel, which the
// proxy counts by itself, but cuts the data its own way.

#include "support/rccl_on_cpu/kernel.h"

#include <cstdio>
#include <mutex>
#include <vector>

#include "support/rccl_on_cpu/pipe.h"

namespace nccl_ucx::test {
namespace {

[[noreturn]] void refuse(const char* what) {
  std::fprintf(stderr, "rccl-on-cpu: the kernel does not model %s\n", what);
  std::abort();
}

std::jthread untilAborted(const auto& job) {
  return std::jthread([job] {
    try {
      job();
    } catch (const Aborted&) {
      // The real kernel just ends too.
    }
  });
}

void sendOrReceive(View comm, View channel, View item) {
  using Item = layout::SendOrReceive;
  constexpr int kUnused = 0, kSend = 1;
  const auto wide = [&](size_t at) {
    return uint64_t{item.at<uint32_t>(at)} << 32 | item.at<uint32_t>(at + 4);
  };
  const uint32_t word = item.at<uint32_t>(Item::kPeerAndConnection);
  const int peer = static_cast<int32_t>(word << 2) >> 2;
  const int kind = item.at<uint8_t>(Item::kKind) & 15;
  if (kind == kUnused || peer < 0) return;
  if (peer == comm.at<int>(layout::Comm::kRank)) refuse("a send to oneself");

  Pipe pipe(comm, channel, {peer, kind == kSend, word >> 30}, kSimple, 1);
  char* data = reach(reinterpret_cast<char*>(wide(Item::kBuffer)));
  size_t left = wide(Item::kBytes);
  do {
    const size_t size = std::min<size_t>(left, item.at<int>(Item::kChunk));
    kind == kSend ? pipe.send(data, size) : pipe.receive(data, size);
    data += size;
    left -= size;
  } while (left > 0);
}

// Says once which protocol RCCL chose, for the tests.
Protocol protocolOf(unsigned function) {
  constexpr unsigned kRingSumOfUint32 = (4 * 6 * 10 + 3) * 3 + 1;
  constexpr const char* kNames[] = {"LL", "LL128", "Simple"};
  if (function / 3 != kRingSumOfUint32) refuse("this collective, algorithm or type");
  const auto protocol = static_cast<Protocol>(function % 3);
  static std::once_flag told[3];
  std::call_once(told[protocol], [&] { std::printf("rccl-on-cpu: all-reduce in %s\n", kNames[protocol]); });
  return protocol;
}

void allReduce(View comm, View channel, View item, Protocol protocol) {
  using Item = layout::Collective;
  const size_t slices = protocol == kSimple ? 2 : 1;
  const unsigned index = item.at<uint32_t>(Item::kConnection) >> 30;
  Pipe out(comm, channel, {channel.at<int>(layout::Channel::kNext), true, index}, protocol, slices);
  Pipe in(comm, channel, {channel.at<int>(layout::Channel::kPrevious), false, index}, protocol, slices);

  const size_t ranks = comm.at<int>(layout::Comm::kRanks);
  const size_t place = channel.at<int>(layout::Channel::kPlace);
  const size_t count = item.at<size_t>(Item::kCount);
  const size_t part = item.at<uint8_t>(Item::kPart);
  const size_t pieces = item.at<uint8_t>(Item::kParts) * ranks * slices;
  const size_t most = out.capacity() / sizeof(uint32_t);
  const uint32_t* input = reach(item.at<uint32_t*>(Item::kInput));
  uint32_t* output = reach(item.at<uint32_t*>(Item::kOutput));
  std::vector<uint32_t> held(std::min(most, count));
  char* const bytes = reinterpret_cast<char*>(held.data());

  for (size_t start = 0; start < count; start += pieces * most) {
    const size_t piece = std::min(most, (count - start + pieces - 1) / pieces);
    // A piece gathers everyone's share in its first `ranks` hops, and is handed round in the others.
    for (size_t hop = 0; hop < 2 * ranks - 1; ++hop) {
      for (size_t slice = 0; slice < slices; ++slice) {
        const size_t number = (part * ranks + (place + 2 * ranks - hop) % ranks) * slices + slice;
        const size_t first = std::min(count, start + number * piece);
        const size_t size = std::min(piece, count - first);
        if (hop == 0) std::fill_n(held.begin(), size, 0);
        if (hop > 0) in.receive(bytes, size * sizeof(uint32_t));
        for (size_t i = 0; hop < ranks && i < size; ++i) held[i] += input[first + i];
        if (hop >= ranks - 1) std::copy_n(held.begin(), size, output + first);
        if (hop < 2 * ranks - 2) out.send(bytes, size * sizeof(uint32_t));
      }
    }
  }
}

void runChannel(View comm, View channel, char* works, ptrdiff_t index) {
  using layout::Work;
  constexpr int kIsLast = 1, kIsInFifo = 2, kSendAndReceive = 2;
  while (true) {
    // RCCL may reuse the original once it has been acknowledged.
    alignas(8) char copy[Work::kSize];
    std::memcpy(copy, reach(works + index * ptrdiff_t{Work::kSize}), sizeof copy);
    const View work(copy);
    const int flags = work.at<uint8_t>(Work::kFlags);
    if ((flags & kIsLast) != 0 && (flags & kIsInFifo) != 0)
      *reach(channel.at<uint32_t*>(layout::Channel::kWorksRead)) = work.at<uint32_t>(Work::kNextOrAck);
    const View item(copy + Work::kItems);
    if (work.at<uint8_t>(Work::kKind) == kSendAndReceive) {
      const std::jthread other = untilAborted([&] { sendOrReceive(comm, channel, item); });
      sendOrReceive(comm, channel, View(item.base + layout::SendOrReceive::kSize));
    } else {
      allReduce(comm, channel, item, protocolOf(work.at<uint16_t>(Work::kFunction)));
    }
    if ((flags & kIsLast) != 0) return;
    index = work.at<int32_t>(Work::kNextOrAck);
  }
}

}  // namespace

void runKernel(void* communicator, uint64_t channels, char* works) {
  const View comm(communicator);
  std::vector<std::jthread> blocks;
  for (size_t id = 0; id < 64; ++id) {
    if ((channels >> id & 1) == 0) continue;
    const View channel = comm.follow(layout::Comm::kChannels, id * layout::Channel::kSize);
    blocks.push_back(
        untilAborted([=, first = std::ssize(blocks)] { runChannel(comm, channel, works, first); }));
  }
}

}  // namespace nccl_ucx::test
