// What must hold however the plugin reaches GPU memory. Both ranks make the same calls.
#pragma once

#include <vector>

#include "gpu/end.h"

namespace nccl_ucx::test {

enum class Order : uint8_t { ReceiveFirst, SendFirst };

// Whether the plugin may call CUDA while data moves. Only the stand-in can tell.
enum class Cuda : uint8_t { Allowed, Forbidden };

// One checked message from rank 0's piece into rank 1's, which is flushed if it is on the GPU.
void transfer(End& end, Piece piece, Cuda cuda, Order order = Order::ReceiveFirst);

// Sizes around every threshold of the plugin and of UCX, and a short list for repeats under other settings.
std::vector<size_t> everySize();
std::vector<size_t> someSizes();

// Host and GPU memory at either end, at odd addresses, with the receive early and late.
void checkPairings(Rank& rank, Net& net, Cuda cuda, const std::vector<size_t>& sizes);
// One receive of host and GPU buffers, filled in another order.
void checkMixedGroup(Rank& rank, Net& net);
// The rank `aborter` closes with large transfers in flight, and its memory is left alone from then on.
void checkAbort(Rank& rank, Net& net, int aborter);
// Registers part of a DMA-BUF, closes its descriptor at once as NCCL does, and moves a message. Returns the
// descriptor's number, or -1 if the NIC or the GPU has no DMA-BUF and the call was made without one.
int checkRegMrDmaBuf(Rank& rank, Net& net);
// regMr fails with a warning that gives the address, the size and `kind`, and the connection carries on.
void checkRefusal(End& end, Memory& memory, std::string_view kind);

}  // namespace nccl_ucx::test
