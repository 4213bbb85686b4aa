#include "cli/commands/command.h"

#include "telemetry/snapshot.h"

namespace nccl_ucx::cli {

Command::Command(CLI::App& program, const char* name, const char* summary, const char* examples)
    : app(*program.add_subcommand(name, summary)->footer(examples)) {
  app.add_flag("--json", json, "Print one JSON document instead of text");
  app.add_flag("--strict", strict, "Treat warnings as failures");
}

// The plugin keeps as much of an id.
void addJobOption(CLI::App& command, std::optional<std::string>& job, const char* help) {
  const auto take = [&job](const std::string& text) {
    job = cleaned(text).substr(0, telemetry::kLongestJobId);
  };
  command.add_option_function<std::string>("--job", take, help)->type_name("ID");
}

CLI::Validator tidyWord() {
  const auto tidy = [](std::string& word) {
    word = lowered(cleaned(word));
    return std::string();
  };
  return {tidy, ""};
}

CLI::Validator wholeNumber(int64_t least, int64_t most, decltype(&parseInteger) parse) {
  const auto validate = [least, most, parse](std::string& text) {
    const int64_t number = parse(cleaned(text)).value_or(least - 1);
    if (number < least || number > most) {
      return "'" + text + "' is not a whole number from " + std::to_string(least) + " to " +
             std::to_string(most);
    }
    text = std::to_string(number);  // CLI11 would read 010 as octal
    return std::string();
  };
  return {validate, ""};
}

}  // namespace nccl_ucx::cli
