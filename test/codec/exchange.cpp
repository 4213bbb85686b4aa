// Usage: exchange write|read
// Writes coded pieces to standard output, or holds this build's fastest kernels against those on standard
// input.
#include <iostream>

#include "codec/codec.h"
#include "codec/kernels.h"
#include "codec/samples.h"

using namespace nccl_ucx;

int main(int argc, char** argv) {
  constexpr uint64_t kPieces = 600;
  const bool writes = argc == 2 && std::string_view(argv[1]) == "write";
  codec::Codec codec;
  size_t shrunk = 0;
  for (uint64_t seed = 0; seed < kPieces; ++seed) {
    const test::Piece piece = test::anyPiece(seed);
    test::Piece ours(piece.size());
    ours.resize(codec.encode(piece, ours));
    const auto size = static_cast<std::streamsize>(ours.size());
    if (writes) {
      std::cout.write(reinterpret_cast<const char*>(ours.data()), size);
      continue;
    }
    test::Piece theirs(ours.size()), back(piece.size());
    std::cin.read(reinterpret_cast<char*>(theirs.data()), size);
    if (!std::cin || ours != theirs || (size > 0 && (!codec.decode(theirs, back) || back != piece))) {
      std::cerr << "piece " << seed << " differs\n";
      return 1;
    }
    shrunk += size > 0;
  }
  if (writes) return 0;
  std::cout << codec::supportedKernels().front()->name << " agrees on " << shrunk << " coded pieces\n";
  return shrunk > kPieces / 2 && std::cin.peek() == EOF ? 0 : 1;
}
