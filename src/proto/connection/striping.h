#pragma once

#include <cstdint>
#include <span>

// How a message is cut. No cut splits an LL word or an LL128 line, so each still arrives as a whole.
namespace nccl_ucx::proto {

inline constexpr uint32_t kCutAlignment = 128;
// A smaller message takes one path, since a cut would save less than it costs.
inline constexpr uint32_t kSmallestStriped = 32 << 10;

// Fills `sizes` with a stripe for each weight, in proportion. Some weight must be positive; a path of weight
// 0 gets nothing.
void cutIntoStripes(uint32_t size, std::span<const float> weights, std::span<uint32_t> sizes);

// A rail of a fused device, as one connection sees it.
struct RailLoad {
  float nominal = 1;     // its part of the sum of the link speeds
  float weight = 1;      // the part of the traffic that it has lately carried
  uint64_t backlog = 0;  // bytes that it has been given, and has yet to deliver
};

// Shares a message out so that all rails would finish together, and moves the weights towards those shares.
// A slow rail keeps a backlog and so gets less, which makes the weights follow what each really carries.
void shareAmongRails(uint32_t size, std::span<RailLoad> rails, std::span<uint32_t> sizes);

// The size of the pieces of a stripe that travels in packets. They are equal, so that the last is no runt.
inline uint32_t pieceSizeFor(uint32_t size, uint32_t room) {
  if (size <= room) return size;
  room = room / kCutAlignment * kCutAlignment;
  const uint32_t pieces = (size + room - 1) / room;
  return ((size + pieces - 1) / pieces + kCutAlignment - 1) / kCutAlignment * kCutAlignment;
}

}  // namespace nccl_ucx::proto
