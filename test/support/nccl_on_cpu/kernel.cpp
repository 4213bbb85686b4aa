// Data must be cut exactly as the real kernel cuts it, since the proxy counts the steps by itself.
#include "kernel.h"

#include <vector>

#include "collectives.h"

namespace nccl_ucx::test {
namespace {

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
  if (transfer.registered(direction)) pipe.useInPlace(direction);
  const size_t chunk = pipe.isInPlace() ? kLargestMessage : chunkBytes(transfer.chunkCode[direction]);
  do {  // an empty part is still one message
    const size_t bytes = std::min(chunk, end - at);
    if (direction == kSend) {
      pipe.put(data + at, bytes);
    } else {
      pipe.get(data + at, bytes);
    }
    at += bytes;
  } while (at < end);
  if (direction == kSend) pipe.awaitSentInPlace();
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
