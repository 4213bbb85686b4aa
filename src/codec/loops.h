// The body of the kernels. The file of each instruction set includes it in a namespace of its own, after it
// has defined these:
//
//   KERNEL                    the attribute that lets a function use the instruction set
//   Vector                    16, 32 or 64 bytes, with the compiler's operators
//   Bits                      an integer with a bit for each of them
//   zip(a, b)                 in each 16 bytes: interleaves a and b; the first half goes to a, the second to
//   b unzip(a, b)               its inverse equal(block, value)       a bit for each of a block's bytes that
//   is `value` choose(bits, no, yes)     takes each byte from one of two vectors compress(block, bits, to)
//   copies the bytes whose bit is set, and may write a whole block expand(from, bits)        its inverse for
//   one vector, with zeros between

using Halves [[gnu::vector_size(sizeof(Vector))]] = uint16_t;
using Quad = Vector[4];

KERNEL inline Vector load(const std::byte* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

KERNEL inline void store(Vector vector, std::byte* to) {
  std::memcpy(to, &vector, sizeof vector);
}

template <Lines kLines>
KERNEL bool dropFlags(const std::byte* __restrict lines, size_t count, std::byte* __restrict data) {
  constexpr LineShape kShape = shapeOf(kLines);
  std::conditional_t<kShape.flag == 4, uint32_t, uint64_t> first, flag, differences = 0;
  std::memcpy(&first, lines + kShape.data(), sizeof first);
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(data + i * kShape.data(), lines + i * kShape.size, kShape.data());
    std::memcpy(&flag, lines + i * kShape.size + kShape.data(), sizeof flag);
    differences |= flag ^ first;
  }
  return differences == 0;
}

template <Lines kLines>
KERNEL void addFlags(const std::byte* __restrict data, size_t count, uint64_t flag,
                     std::byte* __restrict lines) {
  constexpr LineShape kShape = shapeOf(kLines);
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(lines + i * kShape.size, data + i * kShape.data(), kShape.data());
    std::memcpy(lines + i * kShape.size + kShape.data(), &flag, kShape.flag);
  }
}

KERNEL inline void swapBits(Vector& a, Vector& b, uint8_t bits) {
  const Vector differences = (a ^ b) & bits;
  a ^= differences;
  b ^= differences;
}

KERNEL inline Vector rotateHalves(Vector vector, int bits) {
  const auto halves = reinterpret_cast<Halves>(vector);
  return reinterpret_cast<Vector>(halves << bits | halves >> (16 - bits));
}

// The high byte of an fp32 or a bf16 trades its sign for the exponent's last bit. An fp16's exponent is too
// short for that, so the top four bits of two exponents share a byte.
template <Numbers kNumbers>
KERNEL inline void toPlanes(Quad& v) {
  unzip(v[0], v[1]);
  unzip(v[2], v[3]);
  if (planeCount(kNumbers) == 4) {
    unzip(v[0], v[2]);
    unzip(v[1], v[3]);
  }
  if (kNumbers == Numbers::Bfloat16) swapBits(v[0], v[1], 0x80);
  if (kNumbers != Numbers::Float16) return swapBits(v[2], v[3], 0x80);
  v[1] = rotateHalves(v[1], 4);
  swapBits(v[1], v[3], 0x87);
}

template <Numbers kNumbers>
KERNEL inline void fromPlanes(Quad& v) {
  if (kNumbers == Numbers::Bfloat16) swapBits(v[0], v[1], 0x80);
  if (kNumbers != Numbers::Float16) {
    swapBits(v[2], v[3], 0x80);
  } else {
    swapBits(v[1], v[3], 0x87);
    v[1] = rotateHalves(v[1], 12);
  }
  if (planeCount(kNumbers) == 4) {
    zip(v[0], v[2]);
    zip(v[1], v[3]);
  }
  zip(v[0], v[1]);
  zip(v[2], v[3]);
}

// Where block `k` of a group lies among the planes.
template <Numbers kNumbers, class Pointer>
inline Pointer blockIn(const std::array<Pointer, 4>& planes, size_t group, size_t k) {
  constexpr size_t kCount = planeCount(kNumbers);
  return planes[k % kCount] + group * (kGroup / kCount) + k / kCount * kBlock;
}

template <Numbers kNumbers>
KERNEL void split(const std::byte* words, size_t groups, Planes planes) {
  for (size_t group = 0; group < groups; ++group, words += kGroup) {
    for (size_t at = 0; at < kBlock; at += sizeof(Vector)) {
      Quad v;
      for (size_t k = 0; k < 4; ++k) v[k] = load(words + k * kBlock + at);
      toPlanes<kNumbers>(v);
      for (size_t k = 0; k < 4; ++k) store(v[k], blockIn<kNumbers>(planes, group, k) + at);
    }
  }
}

template <Numbers kNumbers>
KERNEL void join(ConstPlanes planes, size_t groups, std::byte* words) {
  for (size_t group = 0; group < groups; ++group, words += kGroup) {
    for (size_t at = 0; at < kBlock; at += sizeof(Vector)) {
      Quad v;
      for (size_t k = 0; k < 4; ++k) v[k] = load(blockIn<kNumbers>(planes, group, k) + at);
      fromPlanes<kNumbers>(v);
      for (size_t k = 0; k < 4; ++k) store(v[k], words + k * kBlock + at);
    }
  }
}

template <size_t kBits>
KERNEL size_t encodeTier(Tier tier, const std::byte* bytes, size_t blocks, std::byte* masks,
                         std::byte* rest) {
  Vector values[1 << kBits];
  for (size_t code = 1; code < std::size(values); ++code) values[code] = Vector{} + tier.values[code - 1];
  std::byte* next = rest;
  for (; blocks > 0; --blocks, bytes += kBlock) {
    uint64_t codeBits[kBits] = {}, others = ~uint64_t{0};
    for (size_t code = 1; code < std::size(values); ++code) {
      const uint64_t found = equal(bytes, values[code]);
      for (size_t bit = 0; bit < kBits; ++bit) codeBits[bit] |= code >> bit & 1 ? found : 0;
    }
    for (const uint64_t mask : codeBits) {
      std::memcpy(masks, &mask, sizeof mask);
      masks += sizeof mask;
      others &= ~mask;
    }
    compress(bytes, others, next);
    next += __builtin_popcountll(others);
  }
  return next - rest;
}

// Gives each byte the value of its code: a binary tree of choices, with the last bit at the root.
template <size_t kBits>
KERNEL inline Vector lookUp(const Vector* values, const Bits* codeBits) {
  if constexpr (kBits == 0) {
    return *values;
  } else {
    return choose(codeBits[kBits - 1], lookUp<kBits - 1>(values, codeBits),
                  lookUp<kBits - 1>(values + (1 << kBits) / 2, codeBits));
  }
}

template <size_t kBits>
KERNEL size_t decodeTier(Tier tier, const std::byte* masks, const std::byte* rest, size_t blocks,
                         std::byte* bytes) {
  Vector values[1 << kBits] = {};
  for (size_t code = 1; code < std::size(values); ++code) values[code] = Vector{} + tier.values[code - 1];
  const std::byte* next = rest;
  for (; blocks > 0; --blocks, bytes += kBlock, masks += kBits * sizeof(uint64_t)) {
    for (size_t at = 0; at < kBlock; at += sizeof(Vector)) {
      Bits codeBits[kBits], others = ~Bits{0};
      for (size_t bit = 0; bit < kBits; ++bit) {
        std::memcpy(&codeBits[bit], masks + bit * sizeof(uint64_t) + at / 8, sizeof(Bits));
        others &= ~codeBits[bit];
      }
      store(lookUp<kBits>(values, codeBits) | expand(next, others), bytes + at);
      next += __builtin_popcountll(others);
    }
  }
  return next - rest;
}

constexpr Kernels kernelsNamed(const char* name) {
  return {
      .name = name,
      .dropFlags = {{dropFlags<Lines::Ll>, dropFlags<Lines::Ll128>}},
      .addFlags = {{addFlags<Lines::Ll>, addFlags<Lines::Ll128>}},
      .split = {{split<Numbers::Float32>, split<Numbers::Bfloat16>, split<Numbers::Float16>}},
      .join = {{join<Numbers::Float32>, join<Numbers::Bfloat16>, join<Numbers::Float16>}},
      .encodeTier = {{encodeTier<1>, encodeTier<2>, encodeTier<3>}},
      .decodeTier = {{decodeTier<1>, decodeTier<2>, decodeTier<3>}},
  };
}

#undef KERNEL
