// Data must be cut exactly as the real kernel cuts it, since the proxy counts the steps by itself.
#include "kernel.h"

#include <functional>
#include <vector>

#include "pipe.h"

namespace nccl_ucx::test {
namespace {

// Joins when destroyed.
std::jthread spawn(std::function<void()> work) {
  return std::jthread([work = std::move(work)] {
    try {
      work();
    } catch (const Aborted&) {
      return;
    }
  });
}

size_t partOn(Channel channel, const Transfer& transfer) {
  const size_t part = (channel.id - transfer.firstChannel) & (transfer.channels - 1);
  if (!layout().reversedParts) return part;
  size_t reversed = 0;
  for (size_t bit = 1; bit < transfer.channels; bit *= 2) reversed = reversed * 2 + ((part & bit) != 0);
  return reversed;
}

size_t chunkBytes(uint8_t code) {
  const size_t exponent = code >> 3;
  const size_t mantissa = code & 7;
  return exponent == 0 ? mantissa : (8 + mantissa) << (exponent - 1);
}

void runTransfer(Channel channel, const Transfer& transfer, Direction direction) {
  const size_t part = partOn(channel, transfer);
  if (part >= transfer.parts[direction]) return;
  const size_t total = transfer.bytes[direction];
  const size_t share = roundUp(ceilDivide(total, transfer.parts[direction]), 4096);
  size_t at = std::min(part * share, total);
  const size_t end = std::min(at + share, total);
  char* data = transfer.data[direction];

  if (transfer.peer[kSend] == channel.info().rank) {
    if (direction == kSend) std::memmove(transfer.data[kReceive] + at, data + at, end - at);
    return;
  }
  Pipe pipe(channel, channel.forTransfer(transfer.peer[direction], direction), transfer.protocol(direction),
            1);
  if (transfer.registered(direction)) return pipe.signal(direction, end - at);
  do {  // an empty part is still one message
    const size_t bytes = std::min(chunkBytes(transfer.chunkCode[direction]), end - at);
    if (direction == kSend) {
      pipe.put(data + at, bytes);
    } else {
      pipe.get(data + at, bytes);
    }
    at += bytes;
  } while (at < end);
}

// The elements of a collective that fall to one channel.
struct Share {
  size_t begin;
  size_t end;
  size_t chunkBytes;
};

Share shareOn(Channel channel, char* work, Protocol protocol) {
  const Shares& shares = fieldAt<Shares>(work, layout().collectiveShares);
  const int first = fieldAt<uint8_t>(work, 0);
  const int last = fieldAt<uint8_t>(work, 1);
  const int place = channel.id == first ? 0 : channel.id == last ? 2 : 1;
  const size_t begin = place == 0 ? 0 : shares.elements[0] + (channel.id - first - 1) * shares.elements[1];
  const size_t grains = shares.chunkGrains >> 21 * place & 0x1fffff;
  return {begin, begin + shares.elements[place], grains * (protocol == kLL ? 16 : 512)};
}

template <class T>
void runAllReduce(Channel channel, char* work, Protocol protocol) {
  T* out = fieldAt<T*>(work, layout().collectiveOutput);
  const T* in = fieldAt<T*>(work, layout().collectiveOutput + sizeof out);
  const Share share = shareOn(channel, work, protocol);
  const int ranks = channel.info().ranks;
  const int position = fieldAt<int>(channel.base(), layout().ringPosition);

  // Simple moves a chunk as two messages of two slots each; LL as one of one.
  const int slices = protocol == kLL ? 1 : 2;
  const size_t smallestSlice = channel.info().bufferBytes[kSimple] / kSlots / sizeof(T) * slices / 32;
  Pipe from(channel, channel.forRing(channel.start().ringPrevious, kReceive), protocol, slices);
  Pipe to(channel, channel.forRing(channel.start().ringNext, kSend), protocol, slices);
  from.align(kReceive, slices * slices);
  to.align(kSend, slices * slices);

  // A chunk gathers every rank's term in the first `ranks` hops; the sum then goes round once more.
  const int hops = 2 * ranks - 1;
  std::vector<T> values;
  const auto passOn = [&](int hop, size_t at, size_t count) {
    values.assign(count, T{});
    auto* bytes = reinterpret_cast<char*>(values.data());
    if (hop > 0) from.get(bytes, count * sizeof(T));
    if (hop < ranks) std::transform(values.begin(), values.end(), in + at, values.begin(), std::plus<T>());
    if (hop >= ranks - 1) std::copy(values.begin(), values.end(), out + at);
    if (hop < hops - 1) to.put(bytes, count * sizeof(T));
  };

  size_t chunk = share.chunkBytes / sizeof(T);
  for (size_t begin = share.begin; begin < share.end; begin += ranks * chunk) {
    if (share.end - begin < ranks * chunk)
      chunk = roundUp(ceilDivide(share.end - begin, ranks), 16 / sizeof(T));
    for (int hop = 0; hop < hops; ++hop) {
      size_t at = std::min(begin + (position + hops - hop) % ranks * chunk, share.end);
      const size_t end = std::min(at + chunk, share.end);
      const size_t slice = std::max(roundUp(ceilDivide(end - at, slices), 16), smallestSlice);
      for (int i = 0; i < slices; ++i) {
        const size_t count = std::min(slice, end - at);
        passOn(hop, at, count);
        at += count;
      }
    }
  }
}

void runCollective(Channel channel, char* work, int function) {
  if ((fieldAt<uint8_t>(work, 3) & 6) != 0) fatal("all-reduce on registered buffers is not modelled");

  // By ncclDataType_t. Signed sums share the unsigned functions.
  static const std::map<int, void (*)(Channel, char*, Protocol)> kByType = {
      {1, runAllReduce<uint8_t>}, {3, runAllReduce<uint32_t>}, {5, runAllReduce<uint64_t>},
      {7, runAllReduce<float>},   {8, runAllReduce<double>},
  };
  // The table runs over operations (sum first), types, algorithms and protocols.
  constexpr int kAlgorithms = 6;
  constexpr int kRing = 1;
  constexpr int kProtocols = 3;
  const int* functions = &fieldAt<int>(ncclSymbol("ncclDevFuncRowToId").address, 0) + layout().allReduceRow;
  for (const auto& [type, run] : kByType) {
    for (const Protocol protocol : {kLL, kSimple}) {
      if (functions[(type * kAlgorithms + kRing) * kProtocols + protocol] != function) continue;
      return run(channel, work, protocol);
    }
  }
  fatal("device function %d is not modelled (only sums, with NCCL_ALGO=Ring and NCCL_PROTO=LL,Simple)",
        function);
}

// They must all run at once, or ranks would wait for each other.
void runTransfers(Channel channel, const std::vector<Transfer>& transfers) {
  std::vector<std::jthread> threads;
  for (const Transfer& transfer : transfers) {
    for (const Direction direction : {kSend, kReceive}) {
      if (transfer.parts[direction] == 0) continue;
      threads.push_back(spawn([=] { runTransfer(channel, transfer, direction); }));
    }
  }
}

void readWork(const Launch& launch, uint32_t offset, uint32_t size, char* out) {
  const char* arguments = reinterpret_cast<const char*>(&launch);
  for (uint32_t at = offset; at != offset + size; ++at) {
    *out++ = launch.storage == Launch::kInArguments ? arguments[at] : launch.fifo[at & launch.fifoMask];
  }
}

void runChannel(const Launch& launch, int id, const Batch* batch) {
  const Channel channel{launch.communicator, id};
  std::vector<Transfer> transfers;
  for (;; batch += batch->next) {
    if (batch->kind > Batch::kCollectives) fatal("work of kind %d is not modelled", batch->kind);
    const uint32_t size = batch->kind == Batch::kTransfers ? sizeof(Transfer) : layout().collectiveSize;
    uint32_t offset = batch->firstOffset;
    for (uint64_t members = batch->members; members != 0; members >>= 1, offset += size) {
      if ((members & 1) == 0) continue;
      if (batch->kind == Batch::kTransfers) {
        readWork(launch, offset, size, reinterpret_cast<char*>(&transfers.emplace_back()));
      } else {
        alignas(16) char work[128];
        readWork(launch, offset, size, work);
        runCollective(channel, work, batch->function);
      }
    }
    if (layout().workConsumed != 0 && launch.storage == Launch::kInFifo) {
      store(fieldAt<uint32_t*>(launch.communicator, layout().workConsumed)[id], offset);
    }
    if (batch->continues) continue;
    runTransfers(channel, transfers);
    transfers.clear();
    if (batch->next == 0) return;
  }
}

}  // namespace

void runKernel(const char* arguments) {
  const auto* launch = reinterpret_cast<const Launch*>(arguments);
  const auto* batch = reinterpret_cast<const Batch*>(launch + 1);  // one for each channel in use, in order
  std::vector<std::jthread> threads;
  for (int id = 0; id < 64; ++id) {
    if ((launch->channelMask >> id & 1) == 0) continue;
    threads.push_back(spawn([=] { runChannel(*launch, id, batch); }));
    ++batch;
  }
}

}  // namespace nccl_ucx::test
