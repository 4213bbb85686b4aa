#include "cli/report/html.h"

#include "base/text.h"

namespace nccl_ucx::cli::report {

Html::Attribute::Attribute(const char* name, std::string_view value)
    : written(std::string(" ") + name + "=\"" + Html(std::string(value)).markup() + '"') {}

Html::Attribute::Attribute(const char* name, double value)
    : written(formatted(R"( %s="%.5g")", name, value)) {}

Html::Html(const std::string& text) {
  for (const char c : text) {
    if (c == '&' || c == '<' || c == '>' || c == '"' || c == '\'')
      markup_ += formatted("&#%d;", c);
    else
      markup_ += static_cast<unsigned char>(c) < ' ' || c == 0x7f ? '?' : c;
  }
}

Html Html::literal(const char* markup) {
  Html html;
  html.markup_ = markup;
  return html;
}

Html& Html::add(const Html& next) {
  markup_ += next.markup_;
  return *this;
}

Html& Html::add(const char* tag, Attributes attributes, const Html& content) {
  markup_.append("<").append(tag);
  for (const Attribute& attribute : attributes) markup_ += attribute.written;
  markup_.append(">").append(content.markup_).append("</").append(tag).append(">");
  return *this;
}

Html element(const char* tag, Html::Attributes attributes, const Html& content) {
  Html html;
  html.add(tag, attributes, content);
  return html;
}

}  // namespace nccl_ucx::cli::report
