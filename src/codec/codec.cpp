#include "codec/codec.h"

#include <algorithm>
#include <utility>

#include "codec/kernels.h"
#include "codec/sampling.h"

namespace nccl_ucx::codec {

// Room for `bytes` in whole blocks, and for the block past them that a kernel may touch.
constexpr size_t roomFor(size_t bytes) {
  return (blocksOf(bytes) + 1) * kBlock;
}

constexpr size_t kLargestPlane = kLargestPiece / 2;
static_assert(kLargestPlane - 1 <= UINT16_MAX,
              "a tier names at least one byte, and the rest fits Tier::rest");

struct alignas(kBlock) Scratch {
  std::byte withoutFlags[kLargestPiece];
  std::byte planes[4 * roomFor(kLargestPiece / 4)];
  std::byte tiers[kMaxTiers * (roomFor(kLargestPlane / 8 * 3) + roomFor(kLargestPlane))];  // a stack
};

namespace {

// How `size` bytes of data divide into planes.
struct Layout {
  Layout(Numbers numbers, size_t size)
      : planes(planeCount(numbers)),
        groups(size / kGroup),
        planeSize(groups * kGroup / planes),
        tail(size % kGroup) {}

  size_t planes, groups, planeSize, tail;
};

class Encoder {
 public:
  Encoder(const Kernels& kernels, Scratch& scratch, std::span<std::byte> out)
      : kernels_(kernels), scratch_(scratch), out_(out) {}

  // Returns the coded size, or 0.
  size_t writePiece(Bytes piece) {
    Lines lines = guessLines(piece);
    if (lines != Lines::None && !dropFlags(lines, piece)) lines = Lines::None;
    const LineShape shape = shapeOf(lines);
    const Bytes data =
        lines == Lines::None ? piece : Bytes(scratch_.withoutFlags, shape.withoutFlags(piece.size()));
    Header header = guessPlanes(kernels_, data);
    header.lines = lines;
    const bool fits =
        write(bytesOf(header)) && write(piece.subspan(shape.data(), shape.flag)) && writePlanes(header, data);
    return fits ? used_ : 0;
  }

 private:
  std::byte* reserve(size_t size) {
    if (size > out_.size() - used_) return nullptr;
    used_ += size;
    return out_.data() + used_ - size;
  }

  bool write(Bytes bytes) {
    std::byte* const to = reserve(bytes.size());
    if (to) copyBytes(bytes, to);
    return to != nullptr;
  }

  bool dropFlags(Lines lines, Bytes piece) {
    const LineShape shape = shapeOf(lines);
    const size_t count = piece.size() / shape.size;
    copyBytes(piece.subspan(count * shape.size), scratch_.withoutFlags + count * shape.data());
    return kernels_.dropFlags[lines](piece.data(), count, scratch_.withoutFlags);
  }

  // If no plane is coded and no flag was dropped, the raw planes do not fit, and the data is never read.
  bool writePlanes(Header header, Bytes data) {
    const Layout layout(header.numbers, data.size());
    Planes planes{};
    for (size_t i = 0; i < layout.planes; ++i) {
      planes[i] =
          header.isCoded(i) ? scratch_.planes + i * roomFor(layout.planeSize) : reserve(layout.planeSize);
      if (!planes[i]) return false;
    }
    if (!write(data.last(layout.tail))) return false;
    kernels_.split[header.numbers](data.data(), layout.groups, planes);
    for (size_t i = layout.planes; i-- > 0;) {
      if (header.isCoded(i) && !writeStream({planes[i], layout.planeSize}, scratch_.tiers, 0)) return false;
    }
    return true;
  }

  // `stream` lies in scratch memory with room after it. All from `free` on is unused.
  bool writeStream(std::span<std::byte> stream, std::byte* free, int depth) {
    Tier tier = depth < kMaxTiers ? guessTier(stream) : Tier{};
    if (tier.coding == Coding::Constant) return writeTier(tier);
    if (tier.coding == Coding::Raw) return writeRaw(stream);

    const size_t blocks = blocksOf(stream.size());
    std::memset(stream.data() + stream.size(), tier.values[0], kBlock);  // keeps the padding out of the rest
    const std::span masks(free, maskBytes(tier.coding, stream.size()));
    std::byte* const rest = free + roomFor(masks.size());
    tier.rest = kernels_.encodeTier[tier.coding](tier, stream.data(), blocks, masks.data(), rest);
    if (masks.size() + tier.rest + 2 * sizeof tier >= stream.size()) return writeRaw(stream);

    free = rest + roomFor(tier.rest);
    return writeTier(tier) &&
           (tier.coding == Coding::OneBit ? writeStream(masks, free, depth + 1) : write(masks)) &&
           writeStream({rest, tier.rest}, free, depth + 1);
  }

  bool writeTier(const Tier& tier) {
    return write(bytesOf(tier).first(offsetof(Tier, values) + valueCount(tier.coding)));
  }
  bool writeRaw(Bytes stream) { return writeTier({}) && write(stream); }

  const Kernels& kernels_;
  Scratch& scratch_;
  const std::span<std::byte> out_;
  size_t used_ = 0;
};

class Decoder {
 public:
  Decoder(const Kernels& kernels, Scratch& scratch, Bytes coded)
      : kernels_(kernels), scratch_(scratch), in_(coded) {}

  bool readPiece(std::span<std::byte> piece) {
    Header header{};
    if (!take(in_, header) || header.lines > Lines::None || header.numbers > Numbers::Float16) return false;
    if (header.codedPlanes >> planeCount(header.numbers) != 0) return false;
    if (header.lines == Lines::None) return readPlanes(header, piece);

    const LineShape shape = shapeOf(header.lines);
    const std::span data(scratch_.withoutFlags, shape.withoutFlags(piece.size()));
    const size_t count = piece.size() / shape.size;
    uint64_t flag = 0;
    if (!read({reinterpret_cast<std::byte*>(&flag), shape.flag}) || !readPlanes(header, data)) return false;
    kernels_.addFlags[header.lines](data.data(), count, flag, piece.data());
    copyBytes(data.subspan(count * shape.data()), piece.data() + count * shape.size);
    return true;
  }

 private:
  const std::byte* skip(size_t size) {
    if (size > in_.size()) return nullptr;
    return std::exchange(in_, in_.subspan(size)).data();
  }

  bool read(std::span<std::byte> to) {
    const std::byte* const from = skip(to.size());
    if (from) copyBytes({from, to.size()}, to.data());
    return from != nullptr;
  }

  bool readPlanes(Header header, std::span<std::byte> data) {
    const Layout layout(header.numbers, data.size());
    const auto inScratch = [&](size_t i) { return scratch_.planes + i * roomFor(layout.planeSize); };
    ConstPlanes planes{};
    for (size_t i = 0; i < layout.planes; ++i) {
      planes[i] = header.isCoded(i) ? inScratch(i) : skip(layout.planeSize);
      if (!planes[i]) return false;
    }
    if (!read(data.last(layout.tail))) return false;
    for (size_t i = layout.planes; i-- > 0;) {
      if (header.isCoded(i) && !readStream({inScratch(i), layout.planeSize}, scratch_.tiers, 0)) return false;
    }
    if (!in_.empty()) return false;
    kernels_.join[header.numbers](planes, layout.groups, data.data());
    return true;
  }

  // Masks that lie about the rest can make the kernel read up to the size of `stream` from it. The stack has
  // room for that at every depth.
  bool readStream(std::span<std::byte> stream, std::byte* free, int depth) {
    Tier tier;
    if (!take(in_, tier.rest) || !take(in_, tier.coding) || tier.coding > Coding::Raw) return false;
    if (!read(std::as_writable_bytes(std::span(tier.values).first(valueCount(tier.coding))))) return false;
    if (tier.coding == Coding::Raw) return read(stream);
    if (tier.coding == Coding::Constant) {
      std::memset(stream.data(), tier.values[0], stream.size());
      return true;
    }
    if (depth == kMaxTiers || tier.rest >= stream.size()) return false;

    const size_t maskSize = maskBytes(tier.coding, stream.size());
    const std::byte* masks = free;
    if (tier.coding == Coding::OneBit) {
      if (!readStream({free, maskSize}, free + roomFor(maskSize), depth + 1)) return false;
      free += roomFor(maskSize);
    } else {
      masks = skip(maskSize);
    }
    return masks && readStream({free, tier.rest}, free + roomFor(tier.rest), depth + 1) &&
           kernels_.decodeTier[tier.coding](tier, masks, free, blocksOf(stream.size()), stream.data()) ==
               tier.rest;
  }

  const Kernels& kernels_;
  Scratch& scratch_;
  Bytes in_;
};

}  // namespace

Codec::Codec() : Codec(*supportedKernels().front()) {}
Codec::Codec(const Kernels& kernels)
    : kernels_(&kernels), scratch_(std::make_unique_for_overwrite<Scratch>()) {}
Codec::Codec(Codec&&) noexcept = default;
Codec& Codec::operator=(Codec&&) noexcept = default;
Codec::~Codec() = default;

bool Codec::mayShrink(Bytes bytes) const noexcept {
  return bytes.size() >= 2 * kGroup &&
         (guessLines(bytes) != Lines::None || guessPlanes(*kernels_, bytes).codedPlanes != 0);
}

size_t Codec::encode(Bytes piece, std::span<std::byte> out) noexcept {
  if (piece.size() < 2 * kGroup || piece.size() > kLargestPiece) return 0;
  const size_t worthwhile = piece.size() - piece.size() / 32;
  return Encoder(*kernels_, *scratch_, out.first(std::min(out.size(), worthwhile))).writePiece(piece);
}

bool Codec::decode(Bytes coded, std::span<std::byte> piece) noexcept {
  return piece.size() <= kLargestPiece && Decoder(*kernels_, *scratch_, coded).readPiece(piece);
}

}  // namespace nccl_ucx::codec
