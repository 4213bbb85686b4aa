#include "base/text.h"

#include "support/catch.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {

TEST_CASE("cleaning takes off spaces and paired quotes, and nothing else", "[text]") {
  CHECK(cleaned(" \"' a b '\"\r\n") == "a b");
  CHECK(cleaned("\"a'") == "\"a'");
  CHECK(cleaned("\"") == "\"");
  CHECK(cleaned(" '' ").empty());
}

TEST_CASE("sizes and times are read with their units", "[text]") {
  CHECK(parseBytes("4096") == 4096);
  CHECK(parseBytes("64k") == 65536);
  CHECK(parseBytes("1.5 MiB") == 1572864);
  CHECK(parseBytes("+8GB") == 8589934592);
  CHECK(parseSeconds("30") == 30);
  CHECK(parseSeconds("1.5 Min") == 90);
  CHECK(parseSeconds("2h") == 7200);
  CHECK(parseSeconds("2000ms") == 2);
  // Rounding down would turn a short stall warning into none.
  CHECK(parseSeconds("1ms") == 1);
}

TEST_CASE("what is not wholly a quantity is refused", "[text]") {
  const std::string text =
      GENERATE("", "M", "-1", "1,5", "8 M 8", "8x", "inf", "nan", "1e30", "1e999", "0x10");
  CAPTURE(text);
  CHECK_FALSE(parseBytes(text));
  CHECK_FALSE(parseSeconds(text));
}

TEST_CASE("integers are decimal or hexadecimal, and whole", "[text]") {
  CHECK(parseInteger(" -1\r") == -1);
  CHECK(parseInteger("0X7f") == 127);
  CHECK(parseInteger("010") == 10);
  for (const char* text : {"", "0x", "1.5", "4k", "99999999999999999999"}) CHECK_FALSE(parseInteger(text));
}

TEST_CASE("flags are numbers or words", "[text]") {
  for (const char* text : {"1", "2", "Y", "yes", "ON", "True"}) CHECK(parseFlag(text) == true);
  for (const char* text : {"0", "n", "No", "off", "FALSE"}) CHECK(parseFlag(text) == false);
  CHECK_FALSE(parseFlag("maybe").has_value());
}

TEST_CASE("any size reads the same however it is typed", "[text][property]") {
  Dice dice(1);
  for (int i = 0; i < 2000; ++i) {
    const auto count = static_cast<int64_t>(dice.below(100000));
    const size_t power = dice.below(3);
    const std::string text =
        dice.sloppy(std::to_string(count) + dice.text(" ", 1) + "KMG"[power] + dice.pick({"", "B", "iB"}));
    CAPTURE(text);
    REQUIRE(parseBytes(text) == count << (10 * (power + 1)));
  }
}

TEST_CASE("splitting and joining agree", "[text][property]") {
  Dice dice(2);
  for (int i = 0; i < 1000; ++i) {
    std::vector<std::string> pieces(dice.below(6));
    for (std::string& piece : pieces) piece = dice.text("ab ", 2);
    const std::string text = joined(pieces);
    std::erase(pieces, "");
    REQUIRE(std::ranges::equal(split(text, ','), pieces));
  }
}

TEST_CASE("edit distance is a metric", "[text][property]") {
  CHECK(editDistance("kitten", "sitting") == 3);
  Dice dice(3);
  for (int i = 0; i < 1000; ++i) {
    const std::string a = dice.text("abc", 8);
    const std::string b = dice.text("abc", 8);
    const std::string c = dice.text("abc", 8);
    CAPTURE(a, b, c);
    REQUIRE((editDistance(a, b) == 0) == (a == b));
    REQUIRE(editDistance(a, b) == editDistance(b, a));
    REQUIRE(editDistance(a, c) <= editDistance(a, b) + editDistance(b, c));
    REQUIRE(editDistance(a, a + b) == b.size());
  }
}

TEST_CASE("text from outside cannot forge a log line", "[log]") {
  const LogTap tap;
  log::warn("%s", "a\nb\x1b[31m%n");
  CHECK(tap.warnings == "NET/UCX: a?b?[31m%n\n");
}

}  // namespace nccl_ucx::test
