#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <optional>

#include "base/text.h"
#include "cli/host/errors.h"
#include "cli/host/json.h"
#include "cli/host/launcher.h"

namespace nccl_ucx::cli {

// A subcommand. Its constructor adds its options to `app`; every subcommand has --json and --strict.
class Command {
 public:
  Command(CLI::App& program, const char* name, const char* summary, const char* examples);
  virtual ~Command() = default;

  // Its place among the ranks that run it together, if any do. Only rank 0 then prints JSON.
  virtual std::optional<Launch> findLaunch() const { return std::nullopt; }
  // Whether its options are followed by another program's command line, which is not parsed.
  virtual bool takesProgram() const { return false; }
  // Checks what the parser cannot, and throws UsageError.
  virtual void prepare() {}
  // Prints results as it gets them, and reports a failure through the console or by throwing.
  virtual void run() = 0;
  // Adds the results so far, even if `run` threw. The members are a promise to scripts: add, but never rename
  // or remove.
  virtual void addJson(Json& document) const = 0;

  CLI::App& app;
  bool json = false;
  bool strict = false;
  char** program = nullptr;      // if it takes one; ends with a null
  std::optional<Launch> launch;  // set before `prepare`
};

void addJobOption(CLI::App& command, std::optional<std::string>& job, const char* help);

// A transform that takes a word in any case, with spaces or quotes around it.
CLI::Validator tidyWord();

// A transform that takes a number from `least` to `most`.
CLI::Validator wholeNumber(int64_t least, int64_t most, decltype(&parseInteger) parse);

template <class Number>
CLI::Option* addNumber(CLI::App& command, const char* flags, Number& value, const char* help, int64_t least,
                       int64_t most, decltype(&parseInteger) parse = parseInteger) {
  return command.add_option(flags, value, help)->transform(wholeNumber(least, most, parse))->type_name("N");
}

}  // namespace nccl_ucx::cli
