// The decoder stays within its buffers whatever a peer sends, and what it gives survives a round trip. An
// input is two bytes for the piece's size, and then the coded piece.
#include "codec/codec.h"
#include "codec/kernels.h"
#include "unit/ensure.h"

using namespace nccl_ucx;
using test::ensure;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static codec::Codec fastest, portable(codec::kPortable);
  Bytes coded = std::as_bytes(std::span(data, size));
  uint16_t length = 0;
  if (!take(coded, length)) return 0;
  // Exact sizes, so that the sanitizer sees a single byte too many. The upper half reaches the largest piece.
  std::vector<std::byte> piece(length < 0x8000 ? length : codec::kLargestPiece - (length - 0x8000) * 3);
  std::vector<std::byte> again(piece.size()), recoded(piece.size());

  const bool sound = fastest.decode(coded, piece);
  if (piece.size() <= 8192) {
    ensure(portable.decode(coded, again) == sound && (!sound || again == piece), "the kernels disagree");
  }
  if (!sound) return 0;
  const size_t recodedSize = fastest.encode(piece, recoded);
  ensure(recodedSize == 0 || (fastest.decode({recoded.data(), recodedSize}, again) && again == piece),
         "a round trip changed the bytes");
  return 0;
}
