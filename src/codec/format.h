// What a coded piece holds, in order:
//
//   piece  = Header, [flag], raw planes, the bytes after the last whole group, a stream for each other plane
//   stream = Tier{Raw}, bytes | Tier{Constant}
//          | Tier{OneBit}, stream of masks, stream of the rest | Tier{more bits}, masks, stream of the rest
//
// Words are split into planes of bytes, so that exponents have a plane of their own. A tier spends one to
// three bits on each byte of a plane to name its commonest values, and leaves the rest to the next tier.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace nccl_ucx::codec {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kBlock = 64;          // the bytes that one 64-bit mask covers
inline constexpr size_t kGroup = 4 * kBlock;  // the bytes that are split into planes together
inline constexpr int kMaxTiers = 8;

// NCCL's LL protocols end every line with the same flag, which is sent once.
enum class Lines : uint8_t { Ll, Ll128, None };

struct LineShape {
  size_t size;
  size_t flag;

  constexpr size_t data() const { return size - flag; }
  constexpr size_t withoutFlags(size_t bytes) const { return bytes - bytes / size * flag; }
};

constexpr LineShape shapeOf(Lines lines) {
  return std::array<LineShape, 3>{{{8, 4}, {128, 8}, {1, 0}}}[static_cast<size_t>(lines)];
}

// A guess at the type. A wrong one costs only ratio.
enum class Numbers : uint8_t { Float32, Bfloat16, Float16 };

constexpr size_t planeCount(Numbers numbers) {
  return numbers == Numbers::Bfloat16 ? 2 : 4;
}

struct Header {
  Lines lines;
  Numbers numbers;
  uint8_t codedPlanes;  // a bit for each

  bool isCoded(size_t plane) const { return codedPlanes >> plane & 1; }
};

enum class Coding : uint8_t { OneBit, TwoBits, ThreeBits, Constant, Raw };

constexpr size_t bitsOf(Coding coding) {
  return static_cast<size_t>(coding) + 1;
}

constexpr size_t valueCount(Coding coding) {
  return std::array{1, 3, 7, 1, 0}[static_cast<size_t>(coding)];
}

// A block has a mask for each bit of its codes, the low bit first. Code N stands for values[N - 1], and code
// 0 for the next byte of the rest. Only the values in use are sent.
struct Tier {
  uint16_t rest = 0;
  Coding coding = Coding::Raw;
  std::array<uint8_t, 7> values{};
};

static_assert(sizeof(Header) == 3 && offsetof(Tier, values) == 3);

constexpr size_t blocksOf(size_t bytes) {
  return (bytes + kBlock - 1) / kBlock;
}

constexpr size_t maskBytes(Coding coding, size_t bytes) {
  return blocksOf(bytes) * sizeof(uint64_t) * bitsOf(coding);
}

}  // namespace nccl_ucx::codec
