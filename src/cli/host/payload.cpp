#include "cli/host/payload.h"

#include <algorithm>
#include <cstdio>
#include <memory>

#include "base/text.h"
#include "cli/host/errors.h"
#include "cli/host/made_up_tensors.h"

namespace nccl_ucx::cli {
namespace {

constexpr size_t kLargestFile = 4 << 20;
// A message starts at a multiple of this in the sample, so that its pieces lie as they do in the file.
constexpr size_t kStretch = 128 << 10;
constexpr size_t kLine = 128;  // a multiple of every number's size, and of LL's and LL128's lines

std::vector<uint8_t> readSample(const std::string& path) {
  std::vector<uint8_t> bytes(kLargestFile);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (file) bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  if (!file || std::ferror(file.get())) {
    throw UsageError(formatted("--payload: '%s' is not random, bf16, gradients or a readable file (%s)",
                               path.c_str(), std::strerror(errno)));
  }
  if (bytes.size() < kLine) throw UsageError("--payload: " + path + " holds fewer than 128 bytes");
  bytes.resize(bytes.size() / kLine * kLine);
  return bytes;
}

// A ring of two sends one rank's gradients for half of the time, and the sum of both for the other half.
float inRingOfTwo(size_t index) {
  const bool summed = index * sizeof(float) / kStretch % 2 != 0;
  return madeUpGradient(0, index) + (summed ? madeUpGradient(1, index) : 0);
}

template <class Maker>
std::vector<uint8_t> makeSample(Maker make) {
  std::vector<uint8_t> bytes(4 * kStretch);
  for (size_t i = 0; i < bytes.size() / sizeof make(0); ++i) {
    const auto number = make(i);
    std::memcpy(&bytes[i * sizeof number], &number, sizeof number);
  }
  return bytes;
}

void writeRandom(uint64_t counter, std::span<std::byte> to) {
  uint64_t word = scrambled(counter);
  for (; to.size() >= sizeof word; to = to.subspan(sizeof word), word = scrambled(++counter)) {
    std::memcpy(to.data(), &word, sizeof word);
  }
  copyBytes(bytesOf(word).first(to.size()), to.data());
}

}  // namespace

Payload choosePayload(const std::string& text) {
  const std::string word = lowered(cleaned(text));
  if (word == "random" || word == "bf16" || word == "gradients") return {word};
  return {text, readSample(text)};
}

Contents::Contents(const Payload& payload) : sample_(payload.file) {
  if (payload.name == "bf16") sample_ = makeSample([](size_t i) { return toBfloat16(madeUpWeight(0, i)); });
  if (payload.name == "gradients") sample_ = makeSample(inRingOfTwo);
}

void Contents::write(uint64_t seed, size_t offset, std::span<std::byte> part) const {
  const uint64_t counter = scrambled(seed) + offset / sizeof counter;
  if (sample_.empty()) return writeRandom(counter, part);

  const Bytes sample = std::as_bytes(std::span(sample_));
  size_t from = (seed % sample.size() * kStretch + offset) % sample.size();
  for (size_t done = 0; done < part.size(); from = 0) {
    const size_t length = std::min(part.size() - done, sample.size() - from);
    copyBytes(sample.subspan(from, length), &part[done]);
    done += length;
  }
  // The sample comes round again, so four bytes tell the messages apart. More would overwrite LL's first
  // flag.
  if (offset == 0) writeRandom(counter, part.first(std::min<size_t>(part.size(), 4)));
}

uint64_t Contents::countWrong(uint64_t seed, Bytes message) const {
  std::byte expected[4096];
  uint64_t wrong = 0;
  for (size_t done = 0; done < message.size(); done += sizeof expected) {
    const size_t length = std::min(sizeof expected, message.size() - done);
    write(seed, done, {expected, length});
    if (std::memcmp(&message[done], expected, length) == 0) continue;
    for (size_t i = 0; i < length; ++i) wrong += message[done + i] != expected[i];
  }
  return wrong;
}

}  // namespace nccl_ucx::cli
