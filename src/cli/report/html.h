#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace nccl_ucx::cli::report {

// A piece of HTML or SVG. Text becomes one only by being escaped, so no name from a trace can become markup.
class Html {
 public:
  struct Attribute {
    Attribute(const char* name, std::string_view value);
    Attribute(const char* name, double value);

    std::string written;
  };
  using Attributes = std::initializer_list<Attribute>;

  Html() = default;
  Html(const std::string& text);
  Html(const char* text) : Html(std::string(text)) {}
  // For markup that is written out in our source.
  static Html literal(const char* markup);

  Html& add(const Html& next);
  // Adds an element.
  Html& add(const char* tag, Attributes attributes, const Html& content = {});

  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

Html element(const char* tag, Html::Attributes attributes, const Html& content = {});

}  // namespace nccl_ucx::cli::report
