// A lossless codec for tensors of unknown type. docs/dev/design.md describes the format.
#pragma once

#include <memory>

#include "base/bytes.h"

namespace nccl_ucx::codec {

inline constexpr size_t kLargestPiece = 128 << 10;

struct Kernels;
struct Scratch;

// Scratch memory for one thread. Allocated once, by the constructor; untouched pages cost nothing.
class Codec {
 public:
  Codec();  // with the fastest kernels that this CPU runs
  explicit Codec(const Kernels& kernels);
  Codec(Codec&&) noexcept;
  Codec& operator=(Codec&&) noexcept;
  ~Codec();

  // Returns the coded size, or 0 if the piece would not shrink by a few percent or does not fit `out`.
  // Never writes past `out`.
  size_t encode(Bytes piece, std::span<std::byte> out) noexcept;

  // A quick guess at whether `encode` would shrink these bytes, which may be any number.
  bool mayShrink(Bytes bytes) const noexcept;

  // `piece` has the original size. False if `coded` is malformed; there is no checksum.
  // Never reads outside `coded` or writes outside `piece`.
  [[nodiscard]] bool decode(Bytes coded, std::span<std::byte> piece) noexcept;

 private:
  const Kernels* kernels_;
  std::unique_ptr<Scratch> scratch_;
};

}  // namespace nccl_ucx::codec
