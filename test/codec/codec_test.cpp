#include "codec/codec.h"

#include <sys/mman.h>

#include <algorithm>
#include <optional>

#include "cli/host/made_up_tensors.h"
#include "codec/kernels.h"
#include "codec/samples.h"
#include "codec/sampling.h"
#include "support/catch.h"
#include "unit/ensure.h"

namespace nccl_ucx::test {
namespace {

using codec::Codec;
using codec::kLargestPiece;
using Span = std::span<std::byte>;

// Memory between two regions that cannot be touched.
class Fenced {
 public:
  Fenced()
      : map_(static_cast<std::byte*>(
            mmap(nullptr, 3 * kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    REQUIRE(mprotect(map_ + kSize, kSize, PROT_READ | PROT_WRITE) == 0);
  }
  Fenced(const Fenced&) = delete;
  ~Fenced() { munmap(map_, 3 * kSize); }

  // A gap of -1 is against the upper fence. Any other is the distance from the lower one.
  Span take(size_t size, int gap) const {
    return {gap < 0 ? map_ + 2 * kSize - size : map_ + kSize + gap, size};
  }

  Bytes hold(Bytes bytes, int gap) const {
    const Span copy = take(bytes.size(), gap);
    copyBytes(bytes, copy.data());
    return copy;
  }

 private:
  static constexpr size_t kSize = 2 * kLargestPiece;
  std::byte* map_;
};

bool same(Bytes a, Bytes b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

// Every implementation that this CPU runs, on fenced memory. They must agree in all they do.
class Codecs {
 public:
  Codecs() {
    for (const codec::Kernels* kernels : codec::supportedKernels()) codecs_.emplace_back(*kernels);
  }

  Piece encode(Bytes piece, size_t room, int gap = -1) {
    std::vector<Piece> results;
    for (Codec& codec : codecs_) {
      const Span out = out_.take(room, gap);
      const Span coded = out.first(codec.encode(in_.hold(piece, gap), out));
      results.emplace_back(coded.begin(), coded.end());
      ensure(same(coded, results[0]), "the implementations encode differently");
    }
    return results[0];
  }

  std::optional<Piece> decode(Bytes coded, size_t size, int gap = -1) {
    std::vector<std::optional<Piece>> results;
    for (Codec& codec : codecs_) {
      const Span piece = out_.take(size, gap);
      std::ranges::fill(piece, std::byte{0xa5});
      results.emplace_back();
      if (codec.decode(in_.hold(coded, gap), piece)) results.back().emplace(piece.begin(), piece.end());
      ensure(results.back() == results[0], "the implementations decode differently");
    }
    return results[0];
  }

  // Returns the bytes that the piece takes on the wire.
  size_t roundTrip(const Piece& piece, int gap = -1) {
    const Piece coded = encode(piece, piece.size(), gap);
    if (coded.empty()) return piece.size();
    ensure(coded.size() < piece.size() * 98 / 100, "a piece was coded for no gain");
    ensure(decode(coded, piece.size(), gap) == piece, "a round trip changed the bytes");
    return coded.size();
  }

 private:
  std::vector<Codec> codecs_;
  Fenced in_;
  Fenced out_;
};

const Sample& named(std::string_view name) {
  return *std::ranges::find(samples(), name, &Sample::name);
}

Piece pieceOf(std::initializer_list<int> bytes) {
  Piece piece;
  for (const int byte : bytes) piece.push_back(static_cast<std::byte>(byte));
  return piece;
}

}  // namespace

TEST_CASE_METHOD(Codecs, "each kind of data shrinks by its ratio") {
  constexpr size_t kSize = 64 << 10, kPieces = 6;
  for (const Sample& sample : samples()) {
    CAPTURE(std::string(sample.name));
    size_t sent = 0;
    for (size_t seed = 0; seed < kPieces; ++seed) sent += roundTrip(sample.make(seed, kSize));
    CHECK(double{kSize * kPieces} / static_cast<double>(sent) >= sample.leastRatio);
  }
}

TEST_CASE_METHOD(Codecs, "a round trip holds at every length and alignment") {
  size_t shrunk = 0;
  const auto tryLength = [&](size_t size) {
    const Sample& sample = samples()[cli::scrambled(size) % samples().size()];
    CAPTURE(size, std::string(sample.name));
    const Piece piece = sample.make(size, size);
    shrunk += roundTrip(piece) < size;
    roundTrip(piece, static_cast<int>(size % 67));
  };
  for (size_t size = 0; size < 4096 + 512; ++size) tryLength(size);
  for (size_t size = kLargestPiece - 257; size <= kLargestPiece; size += size % 16 < 2 ? 1 : 7)
    tryLength(size);
  tryLength(kLargestPiece);
  CHECK(shrunk > 3000);
}

TEST_CASE_METHOD(Codecs, "a round trip holds for mixed and blemished data") {
  size_t shrunk = 0;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    const Piece piece = anyPiece(seed);
    shrunk += roundTrip(piece, static_cast<int>(seed % 2) - 1) < piece.size();
  }
  CHECK(shrunk > 700);
}

TEST_CASE_METHOD(Codecs, "one odd byte survives among constants and flags, wherever it is") {
  for (const char* name : {"zeros", "ll-ring-of-2", "ll128-bf16"}) {
    const Piece plain = named(name).make(0, 2048 + 131);
    for (size_t at = 0; at < plain.size(); ++at) {
      CAPTURE(name, at);
      Piece piece = plain;
      piece[at] ^= std::byte{0x81};
      roundTrip(piece);
    }
    CHECK(roundTrip(plain) < plain.size());
  }
}

TEST_CASE_METHOD(Codecs, "noise that is tidy only where the encoder looks is refused") {
  // Turns zeros into noise, 16 bytes at a time, wherever the first look does not notice.
  const Piece noise = named("random").make(0, 16 << 10);
  Piece piece(noise.size());
  const auto looksTidy = [&] { return codec::guessPlanes(codec::kPortable, piece).codedPlanes == 0b1111; };
  for (size_t at = 0; at < piece.size(); at += 16) {
    copyBytes(Bytes(noise).subspan(at, 16), &piece[at]);
    if (!looksTidy()) std::fill_n(&piece[at], 16, std::byte{});
  }
  REQUIRE(looksTidy());
  CHECK(roundTrip(piece) == piece.size());
}

TEST_CASE_METHOD(Codecs, "a tier that its sample misled is not kept") {
  // Three planes are zeros. The fourth is noise, except where the first look or a tier's sample would notice.
  constexpr size_t kPlane = 4096, kTierStep = 63;
  const Piece noise = named("random").make(0, kPlane), zeros(kPlane);
  Piece plane(kPlane), piece(4 * kPlane);
  const auto looksTidy = [&] {
    const codec::Kernels& kernels = *codec::supportedKernels().front();
    kernels.join[codec::Numbers::Float32]({plane.data(), zeros.data(), zeros.data(), zeros.data()},
                                          kPlane / codec::kBlock, piece.data());
    return codec::guessPlanes(kernels, piece).isCoded(0);
  };
  for (size_t at = 0; at < kPlane; ++at) {
    if (at % kTierStep != 0) plane[at] = noise[at];
    if (!looksTidy()) plane[at] = {};
  }
  REQUIRE(looksTidy());
  REQUIRE(codec::guessTier(plane).coding == codec::Coding::OneBit);
  CHECK(roundTrip(piece) < kPlane + 32);
}

TEST_CASE("the encoder reads only a sample of random bytes") {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const Piece piece = named("random").make(seed, 1024);
    REQUIRE(codec::guessLines(piece) == codec::Lines::None);
    REQUIRE(codec::guessPlanes(codec::kPortable, piece).codedPlanes == 0);
  }
}

TEST_CASE_METHOD(Codecs, "the encoder fills its output to the last byte, and no further") {
  for (const char* name : {"ring-of-2", "ll-ring-of-2", "zero-rows"}) {
    const Piece piece = named(name).make(3, 4099);
    const Piece coded = encode(piece, piece.size());
    REQUIRE(!coded.empty());
    CHECK(encode(piece, coded.size()) == coded);
    for (size_t room = 0; room < coded.size(); ++room) REQUIRE(encode(piece, room).empty());
  }
}

TEST_CASE_METHOD(Codecs, "a piece above the largest is refused both ways") {
  CHECK(encode(Piece(kLargestPiece + 256), kLargestPiece).empty());
  CHECK(!decode(encode(Piece(kLargestPiece), kLargestPiece), kLargestPiece + 256));
}

TEST_CASE_METHOD(Codecs, "a coded piece that is cut short or too long is refused") {
  for (const char* name : {"ring-of-2", "fp16", "ll128-bf16", "zero-rows"}) {
    const Piece piece = named(name).make(3, 4099);
    Piece coded = encode(piece, piece.size());
    REQUIRE(!coded.empty());
    for (size_t size = 0; size < coded.size(); ++size)
      REQUIRE(!decode(Bytes(coded).first(size), piece.size()));
    CHECK(!decode(coded, piece.size() + 1));
    coded.emplace_back();
    CHECK(!decode(coded, piece.size()));
  }
}

TEST_CASE_METHOD(Codecs, "a damaged piece keeps the decoder within its buffers") {
  size_t refused = 0;
  for (const char* name : {"ring-of-2", "ll-ring-of-2", "zero-rows", "geometric"}) {
    const Piece piece = named(name).make(3, 4099);
    const Piece coded = encode(piece, piece.size());
    for (size_t at = 0; at < coded.size(); ++at) {
      Piece damaged = coded;
      damaged[at] ^= std::byte{1} << at % 8;
      refused += !decode(damaged, piece.size(), static_cast<int>(at % 2) - 1);
    }
  }
  CHECK(refused > 500);
}

TEST_CASE_METHOD(Codecs, "a tier that names no byte is refused") {
  // One group of fp32, whose first plane has a tier of one bit. Its masks and its rest are constant.
  const auto withMasksOf = [](int masks, int rest) {
    Piece coded = pieceOf({2, 0, 1});
    coded.resize(coded.size() + 3 * codec::kBlock);
    std::ranges::copy(pieceOf({rest, 0, 0, 7, 0, 0, 3, masks, 0, 0, 3, 9}), std::back_inserter(coded));
    return coded;
  };
  CHECK(decode(withMasksOf(1, 56), codec::kGroup));
  CHECK(!decode(withMasksOf(1, 55), codec::kGroup));
  CHECK(!decode(withMasksOf(0, 64), codec::kGroup));
}

TEST_CASE_METHOD(Codecs, "tiers nest to their limit and no deeper") {
  // A largest plane of bf16 whose every tier names one byte, which takes the most scratch memory.
  const auto nested = [](int tiers) {
    constexpr int kPlane = kLargestPiece / 2;
    Piece coded = pieceOf({2, 1, 0b11, 0, 0, 3, 0});
    for (int depth = 1; depth <= tiers; ++depth) {
      std::ranges::copy(pieceOf({(kPlane - depth) % 256, (kPlane - depth) / 256, 2, 1, 2, 3, 4, 5, 6, 7}),
                        std::back_inserter(coded));
      coded.resize(coded.size() + kPlane / 8 * 3);
      copyBytes(bytesOf(~uint64_t{0} << (64 - depth)),
                &coded[coded.size() - 8]);  // that byte, and the padding
    }
    std::ranges::copy(pieceOf({0, 0, 3, 9}), std::back_inserter(coded));
    return coded;
  };
  CHECK(decode(nested(codec::kMaxTiers), kLargestPiece));
  CHECK(!decode(nested(codec::kMaxTiers + 1), kLargestPiece));
}

}  // namespace nccl_ucx::test
