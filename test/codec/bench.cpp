// Usage: codec-bench [FILE...]
// Prints the codec's ratio and speed on one core, for made-up data or for these files. Each piece is timed in
// the cache, at its best of several tries, beside memcpy.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "codec/codec.h"
#include "codec/kernels.h"
#include "codec/samples.h"

namespace nccl_ucx::test {
namespace {

constexpr size_t kSizes[] = {4 << 10, 64 << 10, 128 << 10};

template <class Work>
double leastSeconds(Work work) {
  std::chrono::duration<double> least = std::chrono::hours(1);
  for (int round = 0; round < 10; ++round) {
    const auto start = std::chrono::steady_clock::now();
    work();
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  return least.count();
}

void printRow(const std::string& name, Bytes data, const codec::Kernels& kernels, size_t size) {
  codec::Codec codec(kernels);
  Piece out(size), back(size);
  double whole = 0, sent = 0, decoded = 0, copying = 0, encoding = 0, decoding = 0;
  for (; data.size() >= size; data = data.subspan(size)) {
    const Bytes piece = data.first(size);
    Bytes coded;
    copying += leastSeconds([&] { copyBytes(piece, out.data()); });
    encoding += leastSeconds([&] { coded = Bytes(out).first(codec.encode(piece, out)); });
    whole += static_cast<double>(size);
    sent += static_cast<double>(coded.empty() ? size : coded.size());
    if (coded.empty()) continue;
    bool sound = true;
    decoding += leastSeconds([&] { sound &= codec.decode(coded, back); });
    decoded += static_cast<double>(size);
    if (!sound || !std::ranges::equal(back, piece)) throw std::runtime_error(name + ": wrong bytes");
  }
  if (whole == 0) return;
  std::printf("%-18s %-9s %4zu %8.3f %8.2f %8.2f %8.2f\n", name.c_str(), kernels.name, size >> 10,
              whole / sent, whole / encoding / 1e9, decoded > 0 ? decoded / decoding / 1e9 : 0,
              whole / copying / 1e9);
}

void printRows(const std::string& name, Bytes data) {
  if (data.size() < kSizes[0]) throw std::runtime_error(name + " holds less than 4 KiB");
  for (const codec::Kernels* kernels : codec::supportedKernels()) {
    for (const size_t size : kSizes) printRow(name, data, *kernels, size);
  }
}

void run(std::span<char*> files) {
  std::printf("%-18s %-9s %4s %8s %8s %8s %8s (GB/s)\n", "data", "kernels", "KiB", "ratio", "encode",
              "decode", "memcpy");
  for (const std::filesystem::path path : files) {
    Piece data(std::filesystem::file_size(path));
    if (!std::ifstream(path).read(reinterpret_cast<char*>(data.data()), std::ssize(data)))
      throw std::runtime_error("cannot read " + path.string());
    printRows(path.filename(), data);
  }
  if (!files.empty()) return;
  for (const Sample& sample : samples()) {
    if (sample.leastRatio == 0) continue;
    Piece data(6 * codec::kLargestPiece);
    for (size_t i = 0; i < 6; ++i)
      copyBytes(sample.make(i, codec::kLargestPiece), &data[i * codec::kLargestPiece]);
    printRows(std::string(sample.name), data);
  }
}

}  // namespace
}  // namespace nccl_ucx::test

int main(int argc, char** argv) {
  try {
    nccl_ucx::test::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "codec-bench: %s\n", error.what());
    return 1;
  }
}
