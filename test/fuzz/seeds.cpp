// Writes valid inputs into the folders handles, frames, records and pieces, under the current one.
#include <fstream>

#include "codec/codec.h"
#include "codec/samples.h"
#include "unit/samples.h"

using namespace nccl_ucx;

int main() {
  test::Dice dice(1);
  for (size_t number = 0; number < 32; ++number) {
    const auto write = [&](const std::string& target, const std::string& bytes) {
      std::ofstream file;
      file.exceptions(std::ios::failbit | std::ios::badbit);
      file.open(target + "/seed-" + std::to_string(number));
      file << bytes << std::flush;
    };
    std::array<std::byte, oob::Handle::kSize> handle{};
    encode(test::anyHandle(dice), handle);
    write("handles", test::asText(handle));

    std::string frames;
    std::string records;
    for (size_t count = 0; count <= number % 8; ++count) {
      frames += encode(test::anyFrame(dice));
      records += test::anyRecord(dice);
    }
    write("frames", frames);
    write("records", records);

    const auto size = static_cast<uint16_t>(1024 + 101 * number);
    test::Piece coded(size);
    coded.resize(
        codec::Codec().encode(test::samples()[number % test::samples().size()].make(number, size), coded));
    write("pieces", test::asText(bytesOf(size)) + test::asText(coded));
  }
}
